"""A model in service: its bounded queue, its batcher and its metrics. Every protocol comes through here."""

import io
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from PIL import Image

from capsserve.decisions import NO_DIGIT, Decisions
from capsserve.errors import UsageError
from capsserve.model import Model, prepare_picture
from capsserve.options import ReadOptions
from capsserve.prediction import Prediction
from capsserve.tensors import Floats, Outputs, fit_batch

from .batcher import Batcher
from .decoding import Upload, prepare_uploads
from .errors import Refusal
from .metrics import ModelMetrics
from .offload import Offload
from .settings import Settings

# Requests of several images may fill only this share of the queue, which keeps room for single ones.
_BULK_SHARE = 0.75


def load_models(settings: Settings) -> list[Model]:
    """Load, check and warm up every model."""
    models: dict[str, Model] = {}
    for wanted in dict.fromkeys(settings.model):
        model = Model(wanted, settings.backend, settings.device, settings.worker_threads)
        other = models.setdefault(model.manifest.name, model)
        if other is not model:
            raise UsageError(
                f"{other.bundle.folder} and {model.bundle.folder} are both named {model.manifest.name!r}: "
                'change "name" in the model.json of one'
            )
        _warm_up(model, settings.max_batch)
    return list(models.values())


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
        self._batcher = Batcher(model.run, settings.max_batch, self._metrics)
        self._queued_images = 0

    async def read_pictures(self, uploads: Sequence[Upload], options: ReadOptions) -> list[Prediction]:
        """A lone bad picture is refused; among several, it gets its own `error`."""
        options.check(self.manifest)
        with self._place_in_queue(len(uploads)):
            started = time.perf_counter()
            prepared = await prepare_uploads(uploads, self.manifest, options, self._offload)
            self._metrics.decode_seconds.observe(time.perf_counter() - started)
            errors = [picture.error for picture in prepared if picture.error]
            for error in errors:
                self._metrics.count_picture_error(error.code)
            if errors and len(uploads) == 1:
                raise Refusal(errors[0].code, errors[0].message)

            rows = self._model.stack(prepared)
            outputs = await self._batcher.infer(rows)
            # Drawing reconstructions is inference, so it leaves the event loop however little there is to draw.
            run = self._offload.run if options.reconstructions else self._offload.convert
            predictions = await run(lambda: self._model.answer(prepared, outputs, options), 4 * rows.nbytes)
        for prediction in predictions:
            if prediction.confidence is not None:
                self._metrics.count_answer(prediction.digits, prediction.confidence)
        return predictions

    async def read_tensor(self, batch: Floats, options: ReadOptions) -> tuple[Outputs, Decisions]:
        options.check(self.manifest)
        with self._place_in_queue(len(batch)):
            size = self.manifest.input_size
            rows = await self._offload.convert(lambda: fit_batch(batch, size), len(batch) * self.image_bytes)
            outputs = await self._batcher.infer(rows)
        decisions = self._model.decide(outputs["scores"], options)
        for digits, confidence in zip(decisions.digits.tolist(), decisions.confidence.tolist(), strict=True):
            self._metrics.count_answer([digit for digit in digits if digit != NO_DIGIT], confidence)
        return outputs, decisions

    @contextmanager
    def _place_in_queue(self, images: int) -> Iterator[None]:
        limit = self._settings.max_queue * (1 if images == 1 else _BULK_SHARE)
        # An empty queue takes any request: for one larger than the queue, no retry would help.
        if self._queued_images and self._queued_images + images > limit:
            raise Refusal("overloaded", f"the queue of model {self.name} is full: try again shortly")
        self._change_queue(images)
        try:
            yield
        finally:
            self._change_queue(-images)

    def _change_queue(self, images: int) -> None:
        self._queued_images += images
        self._metrics.queue_depth.set(self._queued_images)


def _warm_up(model: Model, max_batch: int) -> None:
    """Graphs, buffers and image decoders are set up on first use, which should not be a caller's."""
    manifest = model.manifest
    sizes = {1, max_batch, *(graph.min_batch for graph in manifest.graphs if graph.min_batch < max_batch)}
    for size in sorted(sizes):
        outputs = model.run(np.zeros((size, *manifest.input_size), np.float32))
    if manifest.architecture.decoder:
        model.reconstruct(outputs["poses"][0], [0])
    photo = io.BytesIO()
    Image.radial_gradient("L").save(photo, "JPEG")
    model.read([prepare_picture(photo.getvalue(), manifest, ReadOptions())], ReadOptions())
