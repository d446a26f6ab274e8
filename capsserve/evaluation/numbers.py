"""Measure how written numbers are read: whole answers, characters, and accuracy against coverage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from capsserve.prediction import Prediction
from capsserve.reading.alphabet import DIGITS, SIGNS
from capsserve.reading.options import Digits
from capsserve.reading.template import Template
from capsserve.recognizer import Recognizer

from .datasets import DataError
from .label_files import LabelledPicture
from .label_values import agrees
from .labelled_pages import by_page
from .measures import wilson_interval
from .progress_bar import with_progress

THRESHOLDS = (0.0, 0.5, 0.8, 0.9, 0.95, 0.99)
_NO_SIGNS = dict.fromkeys(map(ord, SIGNS))


@dataclass(frozen=True)
class Reading:
    picture: LabelledPicture
    truth: str  # As it is compared.
    text: str
    confidence: float
    same_value: bool = False  # The label is a value, and the text is a way to write it.

    @property
    def right(self) -> bool:
        return self.text == self.truth or self.same_value


@dataclass(frozen=True)
class Coverage:
    """The answers with at least this confidence."""

    confidence: float
    share: float
    accuracy: float | None


class Changes(NamedTuple):
    """The answers that are right where another model's are wrong, and the reverse."""

    gained: int
    lost: int


@dataclass(frozen=True)
class NumberResult:
    title: str
    readings: list[Reading]
    with_signs: bool

    @property
    def error(self) -> float:
        return len(self.mistakes) / len(self.readings)

    @property
    def error_as_written(self) -> float:
        return sum(each.text != each.truth for each in self.readings) / len(self.readings)

    @property
    def values(self) -> int:
        """How many labels were compared as values."""
        return sum(each.picture.value is not None for each in self.readings)

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.error, len(self.readings))

    @property
    def character_error(self) -> float:
        """Characters changed, added or dropped, for each true one."""
        edits = sum(Levenshtein.distance(each.truth, each.text) for each in self.mistakes)
        return edits / max(1, sum(len(each.truth) for each in self.readings))

    @property
    def mistakes(self) -> list[Reading]:
        """The most confident first."""
        return sorted((each for each in self.readings if not each.right), key=lambda each: -each.confidence)

    def coverage(self, confidence: float) -> Coverage:
        kept = [each.right for each in self.readings if each.confidence >= confidence]
        return Coverage(confidence, len(kept) / len(self.readings), sum(kept) / len(kept) if kept else None)

    def by_field(self) -> dict[str, "NumberResult"]:
        fields: dict[str, NumberResult] = {}
        for reading in self.readings:
            if name := reading.picture.field:
                fields.setdefault(name, NumberResult(name, [], self.with_signs)).readings.append(reading)
        return fields

    def changes_from(self, other: "NumberResult") -> Changes:
        pairs = [(own.right, theirs.right) for own, theirs in zip(self.readings, other.readings, strict=True)]
        return Changes(pairs.count((True, False)), pairs.count((False, True)))

    def to_dict(self) -> dict[str, Any]:
        return {
            "dataset": self.title,
            "images": len(self.readings),
            "with_signs": self.with_signs,
            "compared_as_values": self.values,
            "error": self.error,
            "error_as_written": self.error_as_written,
            "interval": self.interval,
            "character_error": self.character_error,
            "coverage": [vars(self.coverage(threshold)) for threshold in THRESHOLDS],
            "fields": {name: each.error for name, each in self.by_field().items()},
            "mistakes": [
                {"source": each.picture.name, "page": each.picture.page, "field": each.picture.field}
                | {"truth": each.truth, "text": each.text, "confidence": each.confidence}
                for each in self.mistakes
            ],
        }


def without_signs(text: str) -> str:
    return text.translate(_NO_SIGNS)


def have_signs(labels: Sequence[LabelledPicture]) -> bool:
    return any(each.text != without_signs(each.text) for each in labels)


def measure(
    models: Sequence[Recognizer],
    title: str,
    labels: Sequence[LabelledPicture],
    digits: Digits,
    template: Template | None,
) -> tuple[list[NumberResult], list[str]]:
    """A result for each model, on the labels that all of them could read; and why the others were left out."""
    readable = {*DIGITS, *SIGNS}.union(*("".join(model.labels) for model in models))
    unfit = [
        f"{each.title} has the label {each.text!r}, which no answer can be"
        for each in labels
        if not readable.issuperset(each.text)
    ]
    labels = [each for each in labels if readable.issuperset(each.text)]
    answers = [read_labelled(model, labels, digits, template) for model in models]
    errors = {place: answer.error for each in answers for place, answer in enumerate(each) if answer.error}
    causes = (
        f"{labels[place].title}: {error.message}" if labels[place].page or labels[place].field else error.message
        for place, error in errors.items()
    )
    skipped, read = [*unfit, *causes], [place for place in range(len(labels)) if place not in errors]
    if not read:
        raise DataError(f"none of the pictures in {title} can be read: {skipped[0]}")
    kept, mode = [labels[place] for place in read], "number" if template else digits
    return [compare(title, kept, [each[place] for place in read], mode) for each in answers], skipped


def read_labelled(
    model: Recognizer, labels: Sequence[LabelledPicture], digits: Digits, template: Template | None
) -> list[Prediction]:
    pages = list(by_page(labels))
    pictures = with_progress([picture for picture, _ in pages], len(pages), "testing")
    predictions = model.predict(pictures, digits, template=template.to_json() if template else None, pages="first")
    return [
        prediction.fields[label.field] if prediction.fields and label.field else prediction
        for prediction, (_, group) in zip(predictions, pages, strict=True)
        for label in group
    ]


def compare(
    title: str, pictures: Sequence[LabelledPicture], predictions: Sequence[Prediction], digits: Digits = "number"
) -> NumberResult:
    """Where no label holds a sign, the labellers left signs out, and so does the comparison."""
    with_signs = digits == "number" and have_signs(pictures)

    def compared(text: str) -> str:
        return text if with_signs else without_signs(text)

    readings = []
    for picture, answer in zip(pictures, predictions, strict=True):
        text = answer.text or "".join(answer.labels)
        same_value = picture.value is not None and agrees(picture.value, text)
        readings.append(Reading(picture, compared(picture.text), compared(text), answer.confidence or 0.0, same_value))
    return NumberResult(title, readings, with_signs)
