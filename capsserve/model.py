"""A loaded model, with the shipped networks that it reads pictures with."""

import functools
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .backends import open_backend
from .bundle import companion_of, open_bundle
from .images.decode import Picture
from .images.tiles import filled
from .prediction import Prediction
from .reading.context import Context
from .reading.decisions import Decisions, decide
from .reading.options import ReadOptions
from .reading.pipeline import read_files
from .reading.sources import pages_of
from .reading.steps import Result, Role, Steps, complete
from .reading.windows import run_trimmed
from .tensors import Floats, Outputs, fit_batch

FINDER, LINE_READER = "finder", "numbers"

Part = Role | Literal["finder"]

_COMPANIONS = {"finder": FINDER, "lines": LINE_READER}


def find_writing(tiles: Floats, precision: str = "auto") -> tuple[Floats, Floats]:
    """The shipped finder on one thread of the CPU, for work that has no model of its own."""
    return _finder(precision).find(tiles)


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
        lacking = precision == "int8" and self.backend.device != "cpu"  # Those have no int8 graph for a GPU.
        self._placement = backend, device, threads, "auto" if lacking else precision
        self._companions: dict[Part, Model] = {}
        self._loading = threading.Lock()
        graphs = self.manifest.graphs
        self._any_size = any(graph.any_size and graph.precision == self.backend.precision for graph in graphs)

    def network(self, part: Part) -> "Model":
        """This model if it has that part in reading; else the shipped one, loaded when it is first needed."""
        if part == "symbols" or (part == "lines" and self.manifest.reads_lines):
            return self
        with self._loading:
            if part not in self._companions:
                self._companions[part] = Model(companion_of(self.bundle, _COMPANIONS[part]), *self._placement)
            return self._companions[part]

    def infer(self, batch: ArrayLike) -> Outputs:
        """Check a user's tensor, pad it and run it."""
        return self.run(fit_batch(batch, self.manifest.input_size))

    def run(self, batch: Floats) -> Outputs:
        """Run a batch that already fits."""
        if len(batch):
            return self.backend.infer(batch)
        scores, poses = (np.empty((0, *shape), np.float32) for shape in self.manifest.output_shapes.values())
        return {"scores": scores, "poses": poses}

    def run_for_reading(self, batch: Floats) -> Outputs:
        """As `run`, but for the columns of bare paper, which a line reader may leave out."""
        return run_trimmed(self.run, batch, self.manifest.output_shapes) if self._any_size else self.run(batch)

    def find(self, tiles: Floats) -> tuple[Floats, Floats]:
        """For the finder. It is called where the picture is decoded, since each look decides what is decoded next."""
        outputs = self.run(tiles if self._any_size else filled(tiles))
        return outputs["scores"], outputs["poses"]

    def read(self, pictures: Iterable[Picture], options: ReadOptions) -> list[Prediction]:
        return self.complete(read_files((pages_of(picture, options) for picture in pictures), self.context(options)))

    def complete(self, steps: Steps[Result]) -> Result:
        """Run each batch that a reading asks for at once."""
        return complete(steps, lambda request: self.network(request.network).run_for_reading(request.images))

    def context(self, options: ReadOptions) -> Context:
        def finder(tiles: Floats) -> tuple[Floats, Floats]:
            return self.network("finder").find(tiles)

        return Context(self.manifest, options, finder, self.reconstruct, self.backend.draws)

    def decide(self, outputs: Outputs, options: ReadOptions) -> Decisions:
        return decide(outputs, options.digits, self.manifest.digit_counts, self.manifest.calibration)

    def reconstruct(self, poses: Floats, digits: Sequence[int]) -> Floats:
        """Draw each digit alone, [len(digits), C, H, W], from one image's poses [K, D] or from one set per digit."""
        if not digits:
            return np.empty((0, *self.manifest.input_size), np.float32)
        mask = np.eye(poses.shape[-2], dtype=np.float32)[list(digits)]
        return self.backend.reconstruct(np.broadcast_to(poses, (len(digits), *poses.shape[-2:])).copy(), mask)
