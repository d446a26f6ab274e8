"""Measure how written numbers are read: whole answers, characters, and accuracy against coverage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from capsserve.prediction import Prediction
from capsserve.reading.alphabet import SIGNS
from capsserve.reading.options import Digits

from .label_files import LabelledPicture
from .measures import edit_distance, wilson_interval

THRESHOLDS = (0.0, 0.5, 0.8, 0.9, 0.95, 0.99)
_NO_SIGNS = dict.fromkeys(map(ord, SIGNS))


@dataclass(frozen=True)
class Reading:
    picture: LabelledPicture
    truth: str  # As it is compared.
    text: str
    confidence: float

    @property
    def right(self) -> bool:
        return self.text == self.truth


@dataclass(frozen=True)
class Coverage:
    """The answers with at least this confidence."""

    confidence: float
    share: float
    accuracy: float | None


@dataclass(frozen=True)
class NumberResult:
    title: str
    readings: list[Reading]
    with_signs: bool

    @property
    def error(self) -> float:
        return len(self.mistakes) / len(self.readings)

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.error, len(self.readings))

    @property
    def character_error(self) -> float:
        """Characters changed, added or dropped, for each true one."""
        edits = sum(edit_distance(each.truth, each.text) for each in self.mistakes)
        return edits / max(1, sum(len(each.truth) for each in self.readings))

    @property
    def mistakes(self) -> list[Reading]:
        """The most confident first."""
        return sorted((each for each in self.readings if not each.right), key=lambda each: -each.confidence)

    def coverage(self, confidence: float) -> Coverage:
        kept = [each.right for each in self.readings if each.confidence >= confidence]
        return Coverage(confidence, len(kept) / len(self.readings), sum(kept) / len(kept) if kept else None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "dataset": self.title,
            "images": len(self.readings),
            "with_signs": self.with_signs,
            "error": self.error,
            "interval": self.interval,
            "character_error": self.character_error,
            "coverage": [vars(self.coverage(threshold)) for threshold in THRESHOLDS],
            "mistakes": [
                {"source": each.picture.name, "truth": each.truth, "text": each.text, "confidence": each.confidence}
                for each in self.mistakes
            ],
        }


def compare(
    title: str, pictures: Sequence[LabelledPicture], predictions: Sequence[Prediction], digits: Digits = "number"
) -> NumberResult:
    """Where no label holds a sign, the labellers left signs out, and so does the comparison."""
    with_signs = digits == "number" and any(each.text != each.text.translate(_NO_SIGNS) for each in pictures)

    def compared(text: str) -> str:
        return text if with_signs else text.translate(_NO_SIGNS)

    readings = [
        Reading(
            picture, compared(picture.text), compared(answer.text or "".join(answer.labels)), answer.confidence or 0.0
        )
        for picture, answer in zip(pictures, predictions, strict=True)
    ]
    return NumberResult(title, readings, with_signs)
