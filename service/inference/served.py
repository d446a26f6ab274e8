"""A model in service: its bounded queue, its batcher and its metrics. Every protocol comes through here."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from capsserve.backends.batches import split
from capsserve.errors import UsageError
from capsserve.images.notices import PictureError
from capsserve.images.prepare import Prepared
from capsserve.model import Model
from capsserve.prediction import Prediction
from capsserve.reading.context import confidence_warnings
from capsserve.reading.decisions import NO_DIGIT, Decisions
from capsserve.reading.form import form_prediction, read_fields
from capsserve.reading.modes import PreparedPicture, image_count
from capsserve.reading.options import ReadOptions
from capsserve.reading.steps import Stepper, Steps
from capsserve.reading.uncertainty import spread
from capsserve.tensors import Floats, Outputs, fit_batch

from ..errors import Refusal
from ..monitoring.metrics import ModelMetrics
from ..settings import MIB, Settings
from .admission import Call
from .batcher import Batcher, Lanes
from .decoding import Upload, prepare_group, split_uploads
from .forms import opened_form
from .offload import LIGHT_BYTES, Offload
from .repository import Version

T = TypeVar("T")

# Requests of several images may fill only this share of the queue, which keeps room for single ones.
_BULK_SHARE = 0.75
# About 80 MB of JSON. Only rows and templates get there, whose crops and reconstructions multiply.
_MAX_ANSWER_MEMORY = 256 * MIB
_BYTES_PER_NUMBER = 32  # As JSON text, which is copied twice on its way out.
_BYTES_PER_PREDICTION = 4096  # For everything but its arrays.
_DRAWN_AT_ONCE = 16  # Images in one step of measuring uncertainty.


@dataclass(frozen=True)
class TensorAnswer:
    outputs: Outputs
    decisions: Decisions
    uncertainty: Floats  # Empty unless it was asked for.


def answer_memory(predictions: Iterable[Prediction]) -> int:
    """An estimate of the bytes that it takes to send these."""
    return sum(
        _BYTES_PER_PREDICTION
        + _BYTES_PER_NUMBER * sum(a.size for a in (each.poses, each.reconstructions, each.crop) if a is not None)
        + (answer_memory(each.fields.values()) if each.fields else 0)
        for each in predictions
    )


class ServedModel:
    """One version. It lives for as long as the registry or a request holds it, so a swap fails no request."""

    def __init__(self, model: Model, version: Version, settings: Settings, offload: Offload) -> None:
        self.model, self.manifest, self.backend = model, model.manifest, model.backend
        self.name, self.version = version
        self.sha256 = model.bundle.weights_sha256
        self.identity = version.fields | {"model_sha256": self.sha256}
        self.image_bytes = 4 * int(np.prod(model.manifest.input_size))
        self.metrics = ModelMetrics(model, *version)
        self._settings = settings
        self._offload = offload
        networks = {"symbols": model} if model.manifest.reads_symbols else {}
        if self.offers(ReadOptions("row")):
            networks["lines"] = model.line_reader
        self._batchers = {
            name: Batcher(network.run, settings.max_batch, _lanes(network, settings), self.metrics)
            for name, network in networks.items()
        }
        for batcher in self._batchers.values():
            weakref.finalize(self, batcher.close).atexit = False
        self._queued_images = 0

    def offers(self, options: ReadOptions) -> bool:
        return options.suit(self.manifest)

    def take(self, call: Call) -> None:
        call.use(self.identity, self.metrics)

    async def read_pictures(self, uploads: Sequence[Upload], options: ReadOptions, call: Call) -> list[Prediction]:
        """A lone bad picture is refused; among several, it gets its own `error`."""
        options.check(self.manifest)
        if options.all_pages:
            paging = partial(split_uploads, uploads, options.limits, call.admission.check_image_count)
            uploads = await self._offload.run(paging, 2 * LIGHT_BYTES)  # It may wait for a page that is being drawn.
            call.images = len(uploads)
        predictions: list[Prediction] = []
        memory, places = 0, len(uploads)
        with self._place_in_queue(places):
            while rest := uploads[len(predictions) :]:
                if options.template:
                    read = [await self._read_form(rest[0], options, call, places, memory)]
                else:
                    group = await call.decoding(prepare_group(rest, self.model, options, self._offload))
                    read = await self._complete(self.model.steps(group, options), group, options, call, places)
                predictions += read
                memory = _checked_answer_size(memory + answer_memory(read))
        for prediction in predictions:
            self.metrics.count_prediction(prediction)
        if len(predictions) == 1 and (error := predictions[0].error):
            raise Refusal(error.code, error.message)
        pages = zip(predictions, uploads, strict=True)
        return [replace(each, page=upload.page) if upload.page else each for each, upload in pages]

    async def read_tensor(self, batch: Floats, options: ReadOptions, call: Call) -> TensorAnswer:
        if options.reads_lines(self.manifest):
            raise UsageError("a tensor is not searched for writing: send a number or a form as input encoded")
        options.check(self.manifest)
        with self._place_in_queue(len(batch)):
            size = self.manifest.input_size
            rows = await self._offload.convert(lambda: fit_batch(batch, size), len(batch) * self.image_bytes)
            outputs = await self._batchers["symbols"].infer(rows, call.stages)
            uncertainty = np.empty(0, np.float32)
            if options.uncertainty and len(rows):
                uncertainty = await self._spread(rows, options)
        decisions = self.model.decide(outputs["scores"], options)
        for digits, confidence in zip(decisions.digits.tolist(), decisions.confidence.tolist(), strict=True):
            self.metrics.count_answer([digit for digit in digits if digit != NO_DIGIT], confidence)
            for warning in confidence_warnings(confidence, options):
                self.metrics.count_warning(warning.code)
        return TensorAnswer(outputs, decisions, uncertainty)

    async def _spread(self, rows: Floats, options: ReadOptions) -> Floats:
        def of(piece: Floats) -> Floats:
            return spread(self.backend.draws(piece))

        memory = self._step_memory(_DRAWN_AT_ONCE, options)
        return np.concatenate(
            [await self._offload.run(partial(of, each), memory) for each in split(rows, _DRAWN_AT_ONCE)]
        )

    async def _read_form(
        self, upload: Upload, options: ReadOptions, call: Call, places: int, memory: int
    ) -> Prediction:
        context, fields = self.model.context(options), dict[str, Prediction]()
        try:
            async with AsyncExitStack() as stack:
                form = await call.decoding(
                    stack.enter_async_context(opened_form(upload, self.model, options, self._offload))
                )
                while (part := await call.decoding(form.next_fields())).fields:
                    read = await self._complete(
                        read_fields(part.fields, part.size, context), [part], options, call, places
                    )
                    memory = _checked_answer_size(memory + answer_memory(read.values()))
                    fields |= read
        except PictureError as error:
            return Prediction(upload.name, error=error.about(upload.name))
        return form_prediction(form.page, fields, context)

    async def _complete(
        self, steps: Steps[T], group: Sequence[PreparedPicture], options: ReadOptions, call: Call, own_places: int
    ) -> T:
        images = sum(map(image_count, group))
        # Where a step does more than decide, it leaves the event loop however few the images are.
        is_heavy = options.reconstructions or options.uncertainty or any(map(_has_a_line, group))
        run, memory = self._offload.run if is_heavy else self._offload.convert, self._step_memory(images, options)
        reading = Stepper(steps)
        with self._place_in_queue(max(0, images - len(group)), own_places):
            await run(reading.advance, memory)
            while request := reading.request:
                outputs = await self._batchers[request.network].infer(request.images, call.stages)
                await run(partial(reading.advance, outputs), memory)
        return reading.result

    def _step_memory(self, images: int, options: ReadOptions) -> int:
        return 4 * images * self.image_bytes * (self.manifest.architecture.draws if options.uncertainty else 1)

    @contextmanager
    def _place_in_queue(self, images: int, own_places: int = 0) -> Iterator[None]:
        limit = self._settings.max_queue * (1 if images == 1 else _BULK_SHARE)
        # A queue with nobody else in it takes any request: for one larger than the queue, no retry would help.
        if images and self._queued_images > own_places and self._queued_images + images > limit:
            raise Refusal("overloaded", f"the queue of model {self.name} is full: try again shortly")
        self._change_queue(images)
        try:
            yield
        finally:
            self._change_queue(-images)

    def _change_queue(self, images: int) -> None:
        if images:
            self._queued_images += images
            self.metrics.queue_depth.inc(images)  # A model's versions share it.


def _checked_answer_size(memory: int) -> int:
    if memory > _MAX_ANSWER_MEMORY:
        raise Refusal("answer_too_large", "the answer would be too large: send fewer pictures at once")
    return memory


def _has_a_line(picture: PreparedPicture) -> bool:
    return not isinstance(picture, Prepared) or picture.crowded is not None


def _lanes(model: Model, settings: Settings) -> Lanes:
    """A back end that runs whole groups gets one for each thread. Any other gets one batch of any size at a time."""
    width = model.backend.granularity
    return Lanes(width, max(1, min(settings.worker_threads, settings.max_batch // width))) if width > 1 else Lanes()
