"""A model in service: its bounded queue, its batcher and its metrics. Every protocol comes through here."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from capsserve.backends.batches import split
from capsserve.errors import UsageError
from capsserve.images.files import HEADER_BYTES, image_format
from capsserve.images.pages import PAGED_FORMATS
from capsserve.model import Model
from capsserve.prediction import Prediction
from capsserve.reading.context import confidence_warnings
from capsserve.reading.decisions import NO_DIGIT, Decisions
from capsserve.reading.options import ReadOptions
from capsserve.reading.pipeline import read_files
from capsserve.reading.sources import Source
from capsserve.reading.steps import NetworkCall
from capsserve.reading.uncertainty import spread
from capsserve.tensors import Floats, Outputs, fit_batch

from ..errors import Refusal
from ..monitoring.metrics import ModelMetrics
from ..settings import MIB, Settings
from .admission import Call
from .batcher import Batcher, Lanes
from .decoding import Upload, split_uploads
from .offload import Offload
from .repository import Version
from .turns import Turns

# Requests of several images may fill only this share of the queue, which keeps room for single ones.
_BULK_SHARE = 0.75
# About 80 MB of JSON. Only numbers and templates get there, whose crops and reconstructions multiply.
_MAX_ANSWER_MEMORY = 256 * MIB
_BYTES_PER_NUMBER = 32  # As JSON text, which is copied twice on its way out.
_BYTES_PER_PREDICTION = 4096  # For everything but its arrays.
_BYTES_PER_CELL = 512
_PLACES = {"symbols": 1, "lines": 8}  # For each image past a picture's first. A window holds that many characters.
_MOST_PLACES = 256  # For one step, so that a few full pages do not fill the queue.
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
        + _BYTES_PER_CELL * sum(len(table.rows) * len(table.rows[0]) for table in each.tables or ())
        + answer_memory(each.parts)
        for each in predictions
    )


def refusing_alone(predictions: list[Prediction]) -> list[Prediction]:
    """A lone bad picture is refused; among several, it gets its own `error`."""
    if len(predictions) == 1 and (error := predictions[0].error):
        raise Refusal(error.code, error.message)
    return predictions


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
            networks["lines"] = model.network("lines")
        self._batchers = {
            name: Batcher(network.run_for_reading, settings.max_batch, _lanes(network, settings), self.metrics)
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
        return refusing_alone(await self.read_sources(await self.split(uploads, options, call), options, call))

    async def split(self, uploads: Sequence[Upload], options: ReadOptions, call: Call) -> list[list[Source]]:
        options.check(self.manifest)
        splitting = partial(split_uploads, uploads, options, call.admission.check_image_count)
        has_pages = any(image_format(upload.content[:HEADER_BYTES]) in PAGED_FORMATS for upload in uploads)
        return await self._offload.run(splitting, waits=True) if has_pages else splitting()

    async def read_sources(self, files: list[list[Source]], options: ReadOptions, call: Call) -> list[Prediction]:
        call.images = places = sum(map(len, files))
        memory = 0

        def watch(answers: Sequence[Prediction]) -> None:
            nonlocal memory
            if (memory := memory + answer_memory(answers)) > _MAX_ANSWER_MEMORY:
                raise Refusal("answer_too_large", "the answer would be too large: send fewer pictures at once")

        async def infer(request: NetworkCall) -> Outputs:
            with self._place_in_queue(
                min(max(0, len(request.images) - places) * _PLACES[request.network], _MOST_PLACES), places
            ):
                return await self._batchers[request.network].infer(request.images, call.stages)

        steps = read_files(files, replace(self.model.context(options), watch=watch))
        with self._place_in_queue(places):
            predictions = await Turns(steps, options, self._offload, call).complete(
                infer, self._step_memory(1, options)
            )
        for prediction in predictions:
            self.metrics.count_prediction(prediction)
        return predictions

    async def read_tensor(self, batch: Floats, options: ReadOptions, call: Call) -> TensorAnswer:
        if options.answers_in_text(self.manifest):
            raise UsageError("a tensor is not searched for writing: send a number or a form as input encoded")
        options.check(self.manifest)
        with self._place_in_queue(len(batch)):
            size = self.manifest.input_size
            rows = await self._offload.convert(lambda: fit_batch(batch, size), len(batch) * self.image_bytes)
            outputs = await self._batchers["symbols"].infer(rows, call.stages)
            uncertainty = np.empty(0, np.float32)
            if options.uncertainty and len(rows):
                uncertainty = await self._spread(rows, options)
        decisions = self.model.decide(outputs, options)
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


def _lanes(model: Model, settings: Settings) -> Lanes:
    """A back end that runs whole groups gets one for each thread. Any other gets one batch of any size at a time."""
    width = model.backend.granularity
    return Lanes(width, max(1, min(settings.worker_threads, settings.max_batch // width))) if width > 1 else Lanes()
