"""Count what the default call finds on collected tables and on the notaries' pages."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from capsserve import Prediction, Recognizer
from capsserve.training.data.notary import NotaryLine, Part, open_notary

TABLES = ("marks", "photo", "drawn", "weather")


class NotaryCounts(NamedTuple):
    numbers: int
    found: int  # A number is answered in its box.
    right: int  # With its digits.
    sure: int  # Found, with a confidence of 0.9 or more.
    sure_and_right: int
    word_lines: int
    taken_for_numbers: int  # At a confidence of 0.5 or more.


def digits_of(text: str | None) -> str:
    return re.sub(r"\D", "", text or "")


def numbers_in(prediction: Prediction) -> list[Prediction]:
    return prediction.numbers or [prediction] * bool(prediction.digits)


def count_on_notary_pages(model: Recognizer, data: Path, part: Part = "test") -> NotaryCounts:
    counts = Counter[str]()
    for page in (page for page in open_notary(data, part) if page.lines):
        numbers = numbers_in(model.predict(page.path))
        # The boxes are loose and overlap, so a number is put down to words only if no line with digits holds it.
        stray = [
            number
            for number in numbers
            if not any(line.kind in ("number", "mixed") and lies_in(number, line) for line in page.lines)
        ]
        for line in page.lines:
            if line.kind == "words":
                counts["word_lines"] += 1
                counts["taken_for_numbers"] += any((n.confidence or 0) >= 0.5 and lies_in(n, line) for n in stray)
            elif line.kind == "number":
                inside = [number for number in numbers if lies_in(number, line)]
                right = digits_of(line.text) in {digits_of(text) for text in _texts(inside)}
                sure = bool(inside) and all((number.confidence or 0) >= 0.9 for number in inside)
                counts.update(numbers=1, found=bool(inside), right=right, sure=sure, sure_and_right=sure and right)
    return NotaryCounts(*(int(counts[name]) for name in NotaryCounts._fields))


def lies_in(number: Prediction, line: NotaryLine) -> bool:
    """Whether its centre does."""
    (x, y, width, height), (left, top, across, down) = number.box or number.boxes[0], line.box
    return bool(left <= x + width / 2 <= left + across and top <= y + height / 2 <= top + down)


def _texts(numbers: list[Prediction]) -> list[str]:
    """Francs and centimes may stand in two columns and be one line in the transcription."""
    texts = [number.text or "" for number in numbers]
    return [*texts, "".join(texts)]
