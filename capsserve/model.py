"""A loaded model and the one way that a picture travels through it: prepare, infer, answer.

`Recognizer`, folder scoring and the service are all built on these steps.
"""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .answers import Answerer
from .backends import open_backend
from .bundle import open_bundle
from .decisions import Decisions, decide
from .images.decode import Picture
from .images.prepare import Prepared, Regions, prepare
from .manifest import Manifest
from .options import ReadOptions
from .prediction import Prediction
from .tensors import Floats, Outputs, fit_batch


def prepare_picture(picture: Picture, manifest: Manifest, options: ReadOptions, source: str | None = None) -> Prepared:
    """Needs no back end, so decoding threads and processes can call it. A bad picture comes back with an `error`."""
    regions = None
    if template := options.template:
        boxes, rows = zip(*((region.box, region.digits == "row") for region in template.regions), strict=True)
        regions = Regions(boxes, rows, template.page_size)
    return prepare(
        picture,
        manifest.input_size,
        manifest.preparation,
        raw=options.raw,
        row=options.digits == "row",
        regions=regions,
        limits=options.limits,
        source=source,
    )


class Model:
    def __init__(
        self, model: str | os.PathLike[str], backend: str = "auto", device: str = "auto", threads: int | None = None
    ) -> None:
        self.bundle = open_bundle(model)
        self.manifest = self.bundle.manifest
        self.backend = open_backend(self.bundle, backend, device, threads)

    def infer(self, batch: ArrayLike) -> Outputs:
        """Check a user's tensor, pad it and run it."""
        return self.run(fit_batch(batch, self.manifest.input_size))

    def run(self, batch: Floats) -> Outputs:
        """Run a batch that already fits."""
        if len(batch):
            return self.backend.infer(batch)
        classes, dimensions = self.manifest.architecture.classes, self.manifest.architecture.pose_dimensions
        return {"scores": np.empty((0, classes), np.float32), "poses": np.empty((0, classes, dimensions), np.float32)}

    def read(self, pictures: Sequence[Prepared], options: ReadOptions) -> list[Prediction]:
        return self.answer(pictures, self.run(self.stack(pictures)), options)

    def stack(self, pictures: Sequence[Prepared]) -> Floats:
        """The batch for these pictures. One with an error adds no image; a row or a template adds any number."""
        return np.concatenate([np.empty((0, *self.manifest.input_size), np.float32), *(p.inputs for p in pictures)])

    def decide(self, scores: Floats, options: ReadOptions) -> Decisions:
        return decide(scores, options.digits, self.manifest.digit_counts, self.manifest.calibration)

    def answer(self, pictures: Sequence[Prepared], outputs: Outputs, options: ReadOptions) -> list[Prediction]:
        """A prediction for each picture, given the outputs for `stack(pictures)`."""
        return Answerer(self.manifest, self.reconstruct, self.backend.draws, options).answer(pictures, outputs)

    def reconstruct(self, poses: Floats, digits: Sequence[int]) -> Floats:
        """Draw each digit alone, [len(digits), C, H, W], from one image's poses [K, D] or from one set per digit."""
        if not digits:
            return np.empty((0, *self.manifest.input_size), np.float32)
        mask = np.eye(poses.shape[-2], dtype=np.float32)[list(digits)]
        return self.backend.reconstruct(np.broadcast_to(poses, (len(digits), *poses.shape[-2:])).copy(), mask)
