"""A model in service: its bounded queue, its batcher and its metrics. Every protocol comes through here."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from capsserve.errors import UsageError
from capsserve.images.prepare import Prepared
from capsserve.model import Model
from capsserve.prediction import Prediction
from capsserve.reading.decisions import NO_DIGIT, Decisions
from capsserve.reading.modes import PreparedPicture, image_count
from capsserve.reading.options import ReadOptions
from capsserve.reading.steps import Stepper
from capsserve.reading.uncertainty import spread
from capsserve.tensors import Floats, Outputs, fit_batch

from ..errors import Refusal
from ..monitoring.metrics import ModelMetrics
from ..settings import MIB, Settings
from .admission import Call
from .batcher import Batcher, Lanes
from .decoding import Upload, prepare_group, split_uploads
from .offload import LIGHT_BYTES, Offload

# Requests of several images may fill only this share of the queue, which keeps room for single ones.
_BULK_SHARE = 0.75
# About 80 MB of JSON. Only rows and templates get there, whose crops and reconstructions multiply.
_MAX_ANSWER_MEMORY = 256 * MIB
_BYTES_PER_NUMBER = 32  # As JSON text, which is copied twice on its way out.
_BYTES_PER_PREDICTION = 4096  # For everything but its arrays.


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
    def __init__(self, model: Model, settings: Settings, offload: Offload) -> None:
        self.manifest = model.manifest
        self.name = model.manifest.name
        self.backend = model.backend
        self.image_bytes = 4 * int(np.prod(model.manifest.input_size))
        self._model = model
        self._settings = settings
        self._offload = offload
        self._metrics = ModelMetrics(model)
        networks = {"symbols": model} if model.manifest.reads_symbols else {}
        if self.offers(ReadOptions("row")):
            networks["lines"] = model.line_reader
        self._batchers = {
            name: Batcher(network.run, settings.max_batch, _lanes(network, settings), self._metrics)
            for name, network in networks.items()
        }
        self._queued_images = 0

    def offers(self, options: ReadOptions) -> bool:
        return options.suit(self.manifest)

    async def read_pictures(self, uploads: Sequence[Upload], options: ReadOptions, call: Call) -> list[Prediction]:
        """A lone bad picture is refused; among several, it gets its own `error`."""
        options.check(self.manifest)
        if options.all_pages:
            split = partial(split_uploads, uploads, options.limits, call.admission.check_image_count)
            uploads = await self._offload.run(split, 2 * LIGHT_BYTES)  # It may wait for a page that is being drawn.
            call.images = len(uploads)
        predictions: list[Prediction] = []
        decode_seconds, memory = 0.0, 0
        with self._place_in_queue(len(uploads)):
            while len(predictions) < len(uploads):
                started = time.perf_counter()
                group = await prepare_group(uploads[len(predictions) :], self._model, options, self._offload)
                decode_seconds += time.perf_counter() - started
                predictions += await self._read_group(group, options, own_places=len(uploads))
                memory += answer_memory(predictions[-len(group) :])
                if memory > _MAX_ANSWER_MEMORY:
                    raise Refusal("answer_too_large", "the answer would be too large: send fewer pictures at once")
        self._metrics.decode_seconds.observe(decode_seconds)
        for prediction in predictions:
            self._metrics.count_prediction(prediction)
        if len(predictions) == 1 and (error := predictions[0].error):
            raise Refusal(error.code, error.message)
        pages = zip(predictions, uploads, strict=True)
        return [replace(each, page=upload.page) if upload.page else each for each, upload in pages]

    async def read_tensor(self, batch: Floats, options: ReadOptions) -> TensorAnswer:
        if options.reads_lines(self.manifest):
            raise UsageError("a tensor is not searched for writing: send a number or a form as input encoded")
        options.check(self.manifest)
        with self._place_in_queue(len(batch)):
            size = self.manifest.input_size
            rows = await self._offload.convert(lambda: fit_batch(batch, size), len(batch) * self.image_bytes)
            outputs = await self._batchers["symbols"].infer(rows)
            uncertainty = np.empty(0, np.float32)
            if options.uncertainty and len(rows):
                memory = self._step_memory(len(rows), options)
                uncertainty = await self._offload.run(lambda: spread(self.backend.draws(rows)), memory)
        decisions = self._model.decide(outputs["scores"], options)
        for digits, confidence in zip(decisions.digits.tolist(), decisions.confidence.tolist(), strict=True):
            self._metrics.count_answer([digit for digit in digits if digit != NO_DIGIT], confidence)
        return TensorAnswer(outputs, decisions, uncertainty)

    async def _read_group(
        self, group: list[PreparedPicture], options: ReadOptions, own_places: int
    ) -> list[Prediction]:
        images = sum(map(image_count, group))
        # Where a step does more than decide, it leaves the event loop however few the images are.
        is_heavy = options.reconstructions or options.uncertainty or any(map(_has_a_line, group))
        run, memory = self._offload.run if is_heavy else self._offload.convert, self._step_memory(images, options)
        reading = Stepper(self._model.steps(group, options))
        with self._place_in_queue(max(0, images - len(group)), own_places):
            await run(reading.advance, memory)
            while request := reading.request:
                outputs = await self._batchers[request.network].infer(request.images)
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
            self._metrics.queue_depth.set(self._queued_images)


def _has_a_line(picture: PreparedPicture) -> bool:
    return not isinstance(picture, Prepared) or picture.crowded is not None


def _lanes(model: Model, settings: Settings) -> Lanes:
    """A back end that runs whole groups gets one for each thread. Any other gets one batch of any size at a time."""
    width = model.backend.granularity
    return Lanes(width, max(1, min(settings.worker_threads, settings.max_batch // width))) if width > 1 else Lanes()
