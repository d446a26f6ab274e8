"""A loaded model and the one way that a picture travels through it: prepare, infer, answer.

`Recognizer`, folder scoring and the service are all built on these steps.
"""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .backends import open_backend
from .bundle import open_bundle
from .decisions import NO_DIGIT, Decisions, decide
from .images.decode import Picture
from .images.notices import Notice
from .images.prepare import Prepared, prepare
from .manifest import Manifest
from .options import ReadOptions
from .prediction import Prediction, rounded
from .tensors import Floats, Outputs, fit_batch

_NO_INK = Notice("no_ink", "the picture looks empty, so the digits that were asked for are a guess")


def prepare_picture(picture: Picture, manifest: Manifest, options: ReadOptions, source: str | None = None) -> Prepared:
    """Needs no back end, so decoding threads and processes can call it. A bad picture comes back with an `error`."""
    return prepare(
        picture, manifest.input_size, manifest.preparation, raw=options.raw, limits=options.limits, source=source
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
        """The batch for these pictures. One with an error adds no row."""
        return np.concatenate([np.empty((0, *self.manifest.input_size), np.float32), *(p.inputs for p in pictures)])

    def decide(self, scores: Floats, options: ReadOptions) -> Decisions:
        return decide(scores, options.digits, self.manifest.digit_counts, self.manifest.calibration)

    def answer(self, pictures: Sequence[Prepared], outputs: Outputs, options: ReadOptions) -> list[Prediction]:
        """A prediction for each picture, given the outputs for `stack(pictures)`."""
        blank = np.array([picture.blank for picture in pictures if not picture.error], bool)
        decisions = decide(
            outputs["scores"], options.digits, self.manifest.digit_counts, self.manifest.calibration, blank
        )
        rows = zip(
            decisions.digits.tolist(),
            rounded(decisions.confidence),
            rounded(outputs["scores"]),
            outputs["poses"],
            strict=True,
        )
        return [
            Prediction(picture.source, error=picture.error)
            if picture.error
            else self._one(picture, options, *next(rows))
            for picture in pictures
        ]

    def reconstruct(self, poses: Floats, digits: Sequence[int]) -> Floats:
        """Draw each digit alone, [len(digits), C, H, W], from one image's poses [K, D] or from one set per digit."""
        if not digits:
            return np.empty((0, *self.manifest.input_size), np.float32)
        mask = np.eye(poses.shape[-2], dtype=np.float32)[list(digits)]
        return self.backend.reconstruct(np.broadcast_to(poses, (len(digits), *poses.shape[-2:])).copy(), mask)

    def _one(
        self,
        picture: Prepared,
        options: ReadOptions,
        chosen: list[int],
        confidence: float,
        scores: list[float],
        poses: Floats,
    ) -> Prediction:
        digits = [digit for digit in chosen if digit != NO_DIGIT]
        confidence, warnings = min(confidence, picture.max_confidence), picture.warnings
        if picture.blank and digits:
            confidence, warnings = 0.0, (*warnings, _NO_INK)
        return Prediction(
            source=picture.source,
            digits=digits,
            labels=[self.manifest.labels[digit] for digit in digits],
            boxes=[list(picture.box) for _ in digits],
            confidence=confidence,
            scores=scores,
            warnings=[*warnings, *confidence_warnings(confidence, options)],
            poses=poses.copy() if options.poses else None,
            reconstructions=self.reconstruct(poses, digits) if options.reconstructions else None,
            crop=picture.inputs[0] if options.crop else None,
        )


def confidence_warnings(confidence: float, options: ReadOptions) -> list[Notice]:
    if options.min_confidence is None or confidence >= options.min_confidence:
        return []
    return [Notice("low_confidence", f"confidence {confidence:.4g} is below {options.min_confidence:g}")]
