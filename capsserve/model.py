"""A loaded model, with the shipped networks that it reads pictures with."""

import functools
import os
import threading
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .backends import open_backend
from .bundle import open_bundle
from .images.decode import Picture
from .prediction import Prediction
from .reading.context import Context
from .reading.decisions import Decisions, decide
from .reading.options import ReadOptions
from .reading.pipeline import read_files
from .reading.sources import pages_of
from .reading.steps import Result, Role, Steps, complete
from .tensors import Floats, Outputs, fit_batch

FINDER, LINE_READER = "finder", "numbers"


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
        self._companions: dict[Role, Model] = {}
        self._loading = threading.Lock()

    def network(self, role: Role) -> "Model":
        """This model if it has that role; else the shipped line reader, loaded beside it when it is first needed."""
        if role == "symbols" or self.manifest.reads_lines:
            return self
        with self._loading:
            if role not in self._companions:
                self._companions[role] = Model(LINE_READER, *self._placement)
            return self._companions[role]

    def infer(self, batch: ArrayLike) -> Outputs:
        """Check a user's tensor, pad it and run it."""
        return self.run(fit_batch(batch, self.manifest.input_size))

    def run(self, batch: Floats) -> Outputs:
        """Run a batch that already fits."""
        if len(batch):
            return self.backend.infer(batch)
        scores, poses = (np.empty((0, *shape), np.float32) for shape in self.manifest.output_shapes.values())
        return {"scores": scores, "poses": poses}

    def read(self, pictures: Iterable[Picture], options: ReadOptions) -> list[Prediction]:
        return self.complete(read_files((pages_of(picture, options) for picture in pictures), self.context(options)))

    def complete(self, steps: Steps[Result]) -> Result:
        """Run each batch that a reading asks for at once."""
        return complete(steps, lambda request: self.network(request.network).run(request.images))

    def context(self, options: ReadOptions) -> Context:
        finder = functools.partial(find_writing, precision=self.precision)
        return Context(self.manifest, options, finder, self.reconstruct, self.backend.draws)

    def decide(self, outputs: Outputs, options: ReadOptions) -> Decisions:
        return decide(outputs, options.digits, self.manifest.digit_counts, self.manifest.calibration)

    def reconstruct(self, poses: Floats, digits: Sequence[int]) -> Floats:
        """Draw each digit alone, [len(digits), C, H, W], from one image's poses [K, D] or from one set per digit."""
        if not digits:
            return np.empty((0, *self.manifest.input_size), np.float32)
        mask = np.eye(poses.shape[-2], dtype=np.float32)[list(digits)]
        return self.backend.reconstruct(np.broadcast_to(poses, (len(digits), *poses.shape[-2:])).copy(), mask)
