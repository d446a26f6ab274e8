"""Read pictures that hold no digit, one, or two that overlap."""

from collections.abc import Sequence

import numpy as np

from capsserve.images.notices import Notice
from capsserve.images.prepare import Prepared
from capsserve.prediction import Prediction, rounded

from .context import Context, confidence_warnings
from .decisions import NO_DIGIT, decide
from .steps import Request, Steps

_NO_INK = Notice("no_ink", "the picture looks empty, so the digits that were asked for are a guess")


def read_digits(pictures: Sequence[Prepared], context: Context) -> Steps[list[Prediction]]:
    manifest, options = context.manifest, context.options
    outputs = yield Request("symbols", np.concatenate([picture.inputs for picture in pictures]))
    blank = np.array([picture.blank for picture in pictures], bool)
    decisions = decide(outputs["scores"], options.digits, manifest.digit_counts, manifest.calibration, blank)
    found = decisions.digits.tolist(), rounded(decisions.confidence), rounded(outputs["scores"]), outputs["poses"]
    predictions = []
    for picture, chosen, confidence, scores, poses in zip(pictures, *found, strict=True):
        digits = [digit for digit in chosen if digit != NO_DIGIT]
        confidence, warnings = min(confidence, picture.max_confidence), picture.warnings
        if picture.blank and digits:
            confidence, warnings = 0.0, (*warnings, _NO_INK)
        predictions.append(
            Prediction(
                source=picture.source,
                digits=digits,
                labels=[manifest.labels[digit] for digit in digits],
                boxes=[list(picture.box) for _ in digits],
                confidence=confidence,
                scores=scores,
                warnings=[*warnings, *confidence_warnings(confidence, options)],
                uncertainty=context.uncertainty(picture.inputs),
                poses=poses.copy() if options.poses else None,
                reconstructions=context.reconstruct(poses, digits) if options.reconstructions else None,
                crop=picture.inputs[0] if options.crop else None,
            )
        )
    return predictions
