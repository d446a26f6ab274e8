"""From a line that was found to its characters, and the chance that all of them are right."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..images.crops import Line
from ..images.found import FoundLine
from .alphabet import ALPHABET, DIGITS
from .columns import USUAL_LOG_ODDS, Columns, read_columns
from .context import Context
from .ctc import Spelling, Text, spellings, without
from .steps import Steps, together

_SETTLED = 0.9  # A line whose value is less sure than this is cut out in other ways, and read again.
_TORN = 0.2  # If the wider cuts leave other digits this likely, the closer ones have a say too.
# Factors on the line's height, and shifts of its middle in heights: for the digits' tails, and for a small point.
_WIDER_CUTS, _CLOSER_CUTS = ((1.2, 0.0), (1.08, -0.05)), ((0.88, 0.06), (0.8, 0.12))
_SAME_PLACE = 0.75  # Of their width: characters that overlap more than this are two guesses at one.
_SLASH_AMONG_DIGITS = 0.1
_PER_CHARACTER = 2.1  # In doubt, CTC leans towards its blank, and so drops characters more often than it adds them.
_UNSEEN = 1e-3  # The chance of a text that a reading did not come upon.
_MOST_RIVALS, _LEAST_RIVAL = 7, 5e-4
_LONGEST_REREAD = 24  # In digit heights. It bounds the time that a picture can take.

Prior = Callable[[str], float]  # The weight of a text before anything is read, at most 1.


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
    chances: dict[Text, float]  # Of the likeliest texts.
    cuts: list[tuple[Columns, dict[Text, Spelling]]]

    @property
    def text(self) -> str:
        return "".join(each.label for each in self.kept)

    @property
    def span(self) -> float:
        """From its first character to its last, in pixels of the patch."""
        ends = [each.column for each in (*self.kept[:1], *self.kept[-1:])]
        return float(np.ptp(self.columns.corners(ends)[..., 0])) if ends else 0.0

    def rivals(self) -> Iterator["Transcript"]:
        """The likeliest readings, this one among them, each with its own chance for a confidence."""
        for text in sorted(self.chances, key=self.chances.__getitem__, reverse=True)[:_MOST_RIVALS]:
            if (chance := self.chances[text]) > _LEAST_RIVAL:
                columns, kept = _spelled(text, self.cuts, chance)
                yield replace(self, columns=columns, kept=kept, confidence=chance)

    @property
    def overlapping(self) -> float:
        """The chance that the line is two digits on top of each other."""
        return sum(cut.overlapping for cut, _ in self.cuts) / len(self.cuts)


def transcribe(
    found: FoundLine,
    context: Context,
    wanted: Collection[str],
    prior: Prior | None = None,
    may_turn: bool = True,
    pairs_apart: bool = False,
) -> Steps[Transcript]:
    """The `wanted` characters of a line. A `prior` decides between close readings."""
    line, width, fitted = found.line, context.window, context.manifest.calibration.line

    def read(cut: Line) -> Steps[Columns]:
        columns = yield from read_columns(found, cut, width)
        return columns if "/" in wanted else _expecting_no_slash(columns)

    first = yield from read(line)
    short, turned = line.length < _LONGEST_REREAD * line.height, False
    # A lone 9 is no 6, however it is written.
    upright = 1 - first.upside_down * (may_turn and first.characters > 1)
    if upright < 0.5 and short:
        other = yield from read(replace(line, angle=line.angle + math.pi))
        # Each way up has a say, and most writing is upright.
        odds = math.exp((first.upside_down_log_odds - other.upside_down_log_odds) / 2 + USUAL_LOG_ODDS)
        first, turned, upright = other if odds > 1 else first, odds > 1, min(max(odds, 1) / (1 + odds), 0.9)

    unwanted = [index for index, label in enumerate(ALPHABET) if label not in wanted]
    cuts = [(first, _spell(first, unwanted))]
    # A pair is for the other network to read, so the line reader need not make up its mind.
    is_pair = pairs_apart and first.overlapping > 0.5
    chances = _pooled([cuts[0][1]], prior)
    ways = _other_cuts(cuts[0][1]) if short and not is_pair else ()
    while ways:
        line = first.line
        lines = [replace(line, height=line.height * size, y=line.y + line.height * drop) for size, drop in ways]
        others = yield from together(list(map(read, lines)))
        cuts += [(columns, _spell(columns, unwanted)) for columns in others]
        chances = _pooled([texts for _, texts in cuts], prior)
        ways = _CLOSER_CUTS if ways == _WIDER_CUTS and _is_torn(chances) else ()

    text = max(chances, key=chances.__getitem__)
    confidence = (fitted.confidence(chances[text]) if fitted else chances[text]) * upright
    columns, kept = _spelled(text, cuts, confidence)
    same_count = upright * sum(chance for other_text, chance in chances.items() if len(other_text) == len(text))
    return Transcript(
        columns,
        kept,
        _left_out(columns, unwanted, kept),
        confidence,
        same_count,
        turned,
        chances,
        cuts,
    )


def _expecting_no_slash(columns: Columns) -> Columns:
    """Where only digits are asked for, a leaning stroke is mostly a 1."""
    chances = columns.chances.copy()
    chances[:, ALPHABET.index("/")] *= _SLASH_AMONG_DIGITS
    return replace(columns, chances=chances / chances.sum(axis=1, keepdims=True))


def _spelled(
    text: Text, cuts: Sequence[tuple[Columns, dict[Text, Spelling]]], least: float
) -> tuple[Columns, list[Character]]:
    """In the cut that reads it best."""
    columns, texts = max(cuts, key=lambda cut: cut[1].get(text, Spelling(-1, ())).chance)
    return columns, [_character(columns, *each, least) for each in zip(text, texts[text].columns, strict=True)]


def _spell(columns: Columns, unwanted: list[int]) -> dict[Text, Spelling]:
    """CTC takes the columns for independent, so it may spell both readings of an ambiguous character. They share it."""
    texts: dict[Text, Spelling] = {}
    for text, spelling in spellings(without(columns.chances, unwanted)).items():
        places = spelling.columns
        twins = (
            index
            for index, (one, other) in enumerate(pairwise(places))
            if other - one <= 2 and columns.overlap(one, other) > _SAME_PLACE
        )
        options = [(text, spelling)]
        if (twin := next(twins, None)) is not None:
            weights = [float(columns.chances[places[index], text[index]]) for index in (twin, twin + 1)]
            options = [
                (
                    text[:dropped] + text[dropped + 1 :],
                    Spelling(spelling.chance * weight / sum(weights), places[:dropped] + places[dropped + 1 :]),
                )
                for dropped, weight in zip((twin + 1, twin), weights, strict=True)
            ]
        for option, share in options:
            earlier = texts.get(option, Spelling(0, share.columns))
            texts[option] = Spelling(earlier.chance + share.chance, earlier.columns)
    return texts


def _pooled(readings: Sequence[dict[Text, Spelling]], prior: Prior | None) -> dict[Text, float]:
    """The geometric mean of the readings, so that a text has to suit every cut. Their total chance is kept."""
    unseen = Spelling(_UNSEEN * min(_total(texts) for texts in readings), ())
    weights = {
        text: _PER_CHARACTER ** len(text)
        * math.prod(each.get(text, unseen).chance for each in readings) ** (1 / len(readings))
        for texts in readings
        for text in texts
    }
    if prior:
        weights = {text: weight * prior("".join(ALPHABET[label] for label in text)) for text, weight in weights.items()}
    scale = sum(map(_total, readings)) / len(readings) / max(sum(weights.values()), 1e-300)
    return {text: weight * scale for text, weight in weights.items()}


def _total(texts: dict[Text, Spelling]) -> float:
    return sum(spelling.chance for spelling in texts.values())


def _other_cuts(texts: dict[Text, Spelling]) -> Sequence[tuple[float, float]]:
    """Doubt about other signs is not worth the time, since they leave the value as it is."""
    if _likeliest(texts, DIGITS) < _SETTLED:
        return _WIDER_CUTS
    return _CLOSER_CUTS if _likeliest(texts, (*DIGITS, ".", ",")) < _SETTLED else ()


def _is_torn(chances: dict[Text, float]) -> bool:
    by_digits: dict[Text, float] = defaultdict(float)
    for text, chance in chances.items():
        by_digits[tuple(label for label in text if ALPHABET[label] in DIGITS)] += chance
    return sum(chance > _TORN for chance in by_digits.values()) > 1


def _likeliest(texts: dict[Text, Spelling], labels: Collection[str]) -> float:
    """The chance of the likeliest run of these labels up to the last digit. A point and a comma count as one."""
    chances: dict[str, float] = defaultdict(float)
    for text, spelling in texts.items():
        run = "".join(ALPHABET[label] for label in text if ALPHABET[label] in labels)
        chances[run.replace(",", ".").rstrip(".")] += spelling.chance
    return max(chances.values())


def _character(columns: Columns, label: int, column: int, least: float) -> Character:
    """A character is at least as sure as the text that holds it."""
    near = columns.chances[max(0, column - 1) : column + 2, label].tolist()
    return Character(ALPHABET[label], column, max(least, 1 - math.prod(1 - chance for chance in near)))


def _left_out(columns: Columns, unwanted: list[int], kept: list[Character]) -> list[Character]:
    """One character for each run of columns in which something unwanted is likelier than not."""
    if not unwanted:
        return []
    chances = columns.chances[:, unwanted]
    if not (marked := chances.sum(axis=1) > 0.5).any():
        return []
    marked[[character.column for character in kept]] = False
    starts = np.flatnonzero(marked & ~np.roll(marked, 1)).tolist()
    return [_character(columns, unwanted[int(chances[column].argmax())], column, 0) for column in starts]
