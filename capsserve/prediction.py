"""The answer for one picture, the same on every interface."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .images.notices import Notice
from .tensors import Floats

_DECIMALS = 6


@dataclass(frozen=True)
class Prediction:
    """A picture that could not be read has an `error`, no digits, and None for `confidence` and `scores`."""

    source: str | None = None
    digits: list[int] = field(default_factory=list)  # Class indices, best first; in a row, left to right.
    labels: list[str] = field(default_factory=list)
    boxes: list[list[int]] = field(default_factory=list)  # x, y, width, height in the upright picture.
    confidence: float | None = None  # The estimated chance that the whole answer is right.
    scores: list[float] | None = None  # Each class's presence; they do not sum to 1.
    warnings: list[Notice] = field(default_factory=list)
    error: Notice | None = None
    text: str | None = None  # Of a row or a field: its labels joined. Of a number: with its signs too.
    digit_confidences: list[float] | None = None  # Of a row or a number.
    fields: dict[str, "Prediction"] | None = None  # Of a template: an answer for each region, by name.
    uncertainty: float | None = None  # 0 to 1: how far the answer moves between the stored draws of the routing.
    poses: Floats | None = field(default=None, repr=False, compare=False)  # [classes, D]; in a row, [digits, D].
    reconstructions: Floats | None = field(default=None, repr=False, compare=False)  # [digits, C, H, W]
    crop: Floats | None = field(default=None, repr=False, compare=False)  # [C, H, W]: what the model saw.

    def to_dict(self) -> dict[str, Any]:
        """The JSON object. What follows `error` appears only where it was asked for."""
        fields = {name: answer.to_dict() for name, answer in self.fields.items()} if self.fields else None
        extras = {
            "text": self.text,
            "digit_confidences": self.digit_confidences,
            "fields": fields,
            "uncertainty": self.uncertainty,
        }
        arrays = {"poses": self.poses, "reconstructions": self.reconstructions, "crop": self.crop}
        return {
            "source": self.source,
            "digits": self.digits,
            "labels": self.labels,
            "boxes": self.boxes,
            "confidence": self.confidence,
            "scores": self.scores,
            "warnings": [dict(vars(warning)) for warning in self.warnings],
            "error": dict(vars(self.error)) if self.error else None,
            **{name: value for name, value in extras.items() if value is not None},
            **{name: rounded(array) for name, array in arrays.items() if array is not None},
        }


def rounded(array: Floats) -> Any:
    """Nested lists of floats without float32's meaningless last digits."""
    return array.astype(np.float64).round(_DECIMALS).tolist()
