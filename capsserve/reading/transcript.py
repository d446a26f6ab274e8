"""From a line that was found to its characters, and the chance that all of them are right."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from capsserve.images.lines import Line
from capsserve.images.planes import Array

from .alphabet import ALPHABET, DIGITS
from .columns import Columns, read_columns
from .ctc import Spelling, Text, spellings, without
from .steps import Steps, together

_SETTLED = 0.98  # A first reading that is less sure than this gets further ones.
# Those see the line with its height and its middle changed by these shares of its height.
_OTHER_CUTS = ((0.88, 0.02), (1.14, -0.02))
_LONGEST_REREAD = 24  # In digit heights. It bounds the time that a picture can take.
_OTHER_LENGTH = 1e-3  # The weight of a text that is not of the expected length.


@dataclass(frozen=True)
class Character:
    label: str
    column: int
    confidence: float


@dataclass(frozen=True)
class Transcript:
    columns: Columns
    kept: list[Character]
    left_out: list[Character]
    confidence: float  # That `kept` is right.
    count_confidence: float  # That it has the right number of characters.
    turned: bool  # Whether the line was upside down.


def transcribe(patch: Array, line: Line, width: int, wanted: Collection[str], length: int | None) -> Steps[Transcript]:
    """The `wanted` characters of a line. An expected `length`, in digits, decides between close readings."""
    first = yield from read_columns(patch, line, width)
    short, turned = line.length < _LONGEST_REREAD * line.height, False
    upright = 1 - first.upside_down
    if upright < 0.5 and short:
        other = yield from read_columns(patch, replace(line, angle=line.angle + math.pi), width)
        if turned := other.upside_down < first.upside_down:
            first, upright = other, 1 - other.upside_down
        upright = min(upright, 0.9)

    unwanted = [index for index, label in enumerate(ALPHABET) if label not in wanted]
    cuts = [(first, spellings(without(first.chances, unwanted)))]
    if short and max(each.chance for each in cuts[0][1].values()) < _SETTLED:
        line = first.line
        lines = [replace(line, height=line.height * size, y=line.y + line.height * drop) for size, drop in _OTHER_CUTS]
        others = yield from together([read_columns(patch, each, width) for each in lines])
        cuts += [(columns, spellings(without(columns.chances, unwanted))) for columns in others]

    chances = _pooled([texts for _, texts in cuts], length)
    text = max(chances, key=chances.__getitem__)
    columns, texts = max(cuts, key=lambda cut: cut[1].get(text, Spelling(-1, ())).chance)
    confidence = chances[text] * upright
    kept = [
        _character(columns, label, column, confidence) for label, column in zip(text, texts[text].columns, strict=True)
    ]
    same_count = upright * sum(chance for other_text, chance in chances.items() if len(other_text) == len(text))
    return Transcript(columns, kept, _left_out(columns, unwanted, kept), confidence, same_count, turned)


def _pooled(readings: Sequence[dict[Text, Spelling]], length: int | None) -> dict[Text, float]:
    chances: dict[Text, float] = defaultdict(float)
    for texts in readings:
        for text, spelling in texts.items():
            chances[text] += spelling.chance / len(readings)
    if length is None:
        return chances
    weighted = {
        text: chance * (1 if sum(ALPHABET[label] in DIGITS for label in text) == length else _OTHER_LENGTH)
        for text, chance in chances.items()
    }
    scale = sum(chances.values()) / max(sum(weighted.values()), 1e-300)
    return {text: chance * scale for text, chance in weighted.items()}


def _character(columns: Columns, label: int, column: int, least: float) -> Character:
    """A character is at least as sure as the text that holds it."""
    near = columns.chances[max(0, column - 1) : column + 2, label]
    return Character(ALPHABET[label], column, max(least, 1 - float(np.prod(1 - near))))


def _left_out(columns: Columns, unwanted: list[int], kept: list[Character]) -> list[Character]:
    """One character for each run of columns in which something unwanted is likelier than not."""
    if not unwanted:
        return []
    chances = columns.chances[:, unwanted]
    marked = chances.sum(axis=1) > 0.5
    marked[[character.column for character in kept]] = False
    starts = np.flatnonzero(marked & ~np.roll(marked, 1)).tolist()
    return [_character(columns, unwanted[int(chances[column].argmax())], column, 0) for column in starts]
