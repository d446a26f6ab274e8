"""A loaded model and the one way that a picture travels through it: prepare, then read in steps.

`Recognizer`, folder scoring and the service are all built on these.
"""

import functools
import os
import threading
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .backends import open_backend
from .bundle import open_bundle
from .bundle.manifest import Manifest
from .images.decode import Picture
from .prediction import Prediction
from .reading.context import Context
from .reading.decisions import Decisions, decide
from .reading.modes import PreparedPicture, preprocess, read_pictures
from .reading.options import ReadOptions
from .reading.pages import read_pages
from .reading.steps import Request, Steps, complete
from .tensors import Floats, Outputs, fit_batch

FINDER, LINE_READER = "finder", "numbers"


def prepare_picture(
    picture: Picture, manifest: Manifest, options: ReadOptions, source: str | None = None, precision: str = "auto"
) -> PreparedPicture:
    """Needs no loaded model, so decoding threads and processes can call it. A bad picture gets an `error`."""
    return preprocess(picture, manifest, options, functools.partial(find_writing, precision=precision), source)


def find_writing(tiles: Floats, precision: str = "auto") -> tuple[Floats, Floats]:
    """The finder runs on the thread that decodes: it is tiny, and each of its looks decides what is decoded next."""
    outputs = _finder(precision).run(tiles)
    return outputs["scores"], outputs["poses"]


@functools.cache
def _finder(precision: str) -> "Model":
    return Model(FINDER, "onnxruntime", "cpu", 1, precision)


class Model:
    def __init__(
        self,
        model: str | os.PathLike[str],
        backend: str = "auto",
        device: str = "auto",
        threads: int | None = None,
        precision: str = "auto",
    ) -> None:
        self.bundle = open_bundle(model)
        self.manifest = self.bundle.manifest
        self.backend = open_backend(self.bundle, backend, device, threads, precision)
        self.precision = precision  # As it was asked for. It holds for the finder and the line reader too.
        lacking = precision == "int8" and self.backend.device != "cpu"  # The line reader has no int8 graph for a GPU.
        self._placement = backend, device, threads, "auto" if lacking else precision
        self._line_reader: Model | None = None
        self._loading = threading.Lock()

    @property
    def line_reader(self) -> "Model":
        """This model if it is one; else the shipped one, loaded beside it when the first number is read."""
        if self.manifest.reads_lines:
            return self
        with self._loading:
            self._line_reader = self._line_reader or Model(LINE_READER, *self._placement)
            return self._line_reader

    def infer(self, batch: ArrayLike) -> Outputs:
        """Check a user's tensor, pad it and run it."""
        return self.run(fit_batch(batch, self.manifest.input_size))

    def run(self, batch: Floats) -> Outputs:
        """Run a batch that already fits."""
        if len(batch):
            return self.backend.infer(batch)
        scores, poses = (np.empty((0, *shape), np.float32) for shape in self.manifest.output_shapes.values())
        return {"scores": scores, "poses": poses}

    def prepare(self, picture: Picture, options: ReadOptions, source: str | None = None) -> PreparedPicture:
        return prepare_picture(picture, self.manifest, options, source, self.precision)

    def read(self, pictures: Sequence[PreparedPicture], options: ReadOptions) -> list[Prediction]:
        return complete(self.steps(pictures, options), self._run_request)

    def read_pages(self, pictures: Iterable[Picture], options: ReadOptions) -> list[Prediction]:
        finder = functools.partial(find_writing, precision=self.precision)
        return read_pages(pictures, self.context(options), finder, self._run_request)

    def steps(self, pictures: Sequence[PreparedPicture], options: ReadOptions) -> Steps[list[Prediction]]:
        """The reading of these pictures, for a caller that schedules the networks' runs itself."""
        return read_pictures(pictures, self.context(options))

    def context(self, options: ReadOptions) -> Context:
        return Context(self.manifest, options, self.reconstruct, self.backend.draws)

    def _run_request(self, request: Request) -> Outputs:
        return (self.line_reader if request.network == "lines" else self).run(request.images)

    def decide(self, scores: Floats, options: ReadOptions) -> Decisions:
        return decide(scores, options.digits, self.manifest.digit_counts, self.manifest.calibration)

    def reconstruct(self, poses: Floats, digits: Sequence[int]) -> Floats:
        """Draw each digit alone, [len(digits), C, H, W], from one image's poses [K, D] or from one set per digit."""
        if not digits:
            return np.empty((0, *self.manifest.input_size), np.float32)
        mask = np.eye(poses.shape[-2], dtype=np.float32)[list(digits)]
        return self.backend.reconstruct(np.broadcast_to(poses, (len(digits), *poses.shape[-2:])).copy(), mask)
