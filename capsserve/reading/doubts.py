"""What every kind of field adds to its answer: the doubts of the search, and an error in place of an exception."""

import math
from dataclasses import replace

from ..images.notices import (
    DOUBTFUL,
    SIDEWAYS,
    SMALL_WRITING,
    UNCLEAR_OWNER,
    UPSIDE_DOWN,
    PictureError,
    unforeseen_errors,
)
from ..prediction import Prediction
from .choices import Choices, doubted
from .field import Field
from .steps import Steps

_TURNED = 0.9  # The most confidence for writing that was turned on its own evidence: 16 may have been 91.


def guarded(reading: Steps[Choices]) -> Steps[Choices]:
    try:
        with unforeseen_errors():
            return (yield from reading)
    except PictureError as error:
        return [Prediction(error=error.about(None))]


def with_doubts(answer: Prediction, field: Field, turned_round: bool = False) -> Prediction:
    """`turned_round` says that the reader took the line the other way up than it was found."""
    confidence = (answer.confidence or 0.0) * (1 - field.missed / 2)
    warnings = list(answer.warnings)
    if field.unread > 0.5:
        confidence = min(confidence, DOUBTFUL)
        warnings.append(SMALL_WRITING)
    if field.found and answer.text:
        quarters = round(field.found.patch.angle / (math.pi / 2) + 2 * turned_round) % 4
        if quarters:
            confidence = min(confidence, _TURNED) if field.may_turn else confidence
            warnings.append(SIDEWAYS if quarters % 2 else UPSIDE_DOWN)
    if confidence != answer.confidence or warnings != answer.warnings:
        answer = replace(answer, confidence=round(confidence, 6), warnings=warnings)
    return doubted(answer, *field.notices, *[UNCLEAR_OWNER] * bool(field.found and field.found.is_disputed))
