"""A box that is ticked, crossed or filled in, or is not."""

from collections.abc import Sequence
from dataclasses import replace

from ...images.added_ink import marked_share
from ...images.decode import Decoded
from ...prediction import Prediction
from ..choices import Choices, doubted
from ..context import Context
from ..field import Field
from ..steps import Steps

_CHECKED = 0.028  # The share of the box that is inked, at which it is as likely checked as not. A small tick has twice.
_STEEPNESS = 4


def find(decoded: Decoded, field: Field, context: Context) -> list[Field]:
    odds = (marked_share(decoded.view(max(decoded.size), grey=True), field.blank) / _CHECKED) ** _STEEPNESS
    return [replace(field, presence=odds / (1 + odds), blank=None)]


def read(fields: Sequence[Field], context: Context) -> Steps[list[Choices]]:
    yield from ()
    return [[doubted(_answer(field.presence, context), *field.notices)] for field in fields]


def _answer(chance: float, context: Context) -> Prediction:
    is_checked, scores = chance > 0.5, [0.0] * len(context.manifest.labels)
    confidence = round(min(0.999, max(chance, 1 - chance)), 6)
    return Prediction(kind="checkbox", text="X" * is_checked, value=is_checked, confidence=confidence, scores=scores)
