"""Decode the columns of a line reader: connectionist temporal classification (Graves et al., 2006)."""

import math
from collections import defaultdict
from dataclasses import dataclass

from ..tensors import Floats

_BEAM = 8
_NEGLIGIBLE = 1e-3  # A class less likely than this in a column, or a text this much less likely than the best.

Text = tuple[int, ...]


@dataclass(frozen=True)
class Spelling:
    chance: float  # Summed over every way in which the columns spell the text.
    columns: tuple[int, ...]  # Where each character is, in the likeliest of them.


@dataclass(slots=True)
class _Prefix:
    closed: float  # The chance of the text so far, with a blank in the last column.
    running: float  # The same, with its last character there.
    lead: float  # The weight of the way that `columns` describes.
    columns: tuple[int, ...]


def spellings(chances: Floats) -> dict[Text, Spelling]:
    """The likeliest texts by prefix beam search, given chances [T, classes + 1] whose last class is the blank."""
    options: dict[int, list[tuple[int, float]]] = defaultdict(list)
    columns, labels = (chances[:, :-1] > _NEGLIGIBLE).nonzero()
    for column, label, chance in zip(columns.tolist(), labels.tolist(), chances[columns, labels].tolist(), strict=True):
        options[column].append((label, chance))

    beam: dict[Text, _Prefix] = {(): _Prefix(1.0, 0.0, 1.0, ())}
    blanks, done = chances[:, -1].tolist(), 0
    for column, choices in options.items():
        if done < column:  # Nothing but blanks in between.
            gap = math.prod(blanks[done:column])
            for prefix in beam.values():
                prefix.closed, prefix.running = (prefix.closed + prefix.running) * gap, 0.0
        beam, done = _extended(beam, choices, blanks[column], column), column + 1
    gap = math.prod(blanks[done:])
    return {text: Spelling((each.closed + each.running) * gap, each.columns) for text, each in beam.items()}


def _extended(
    beam: dict[Text, _Prefix], choices: list[tuple[int, float]], blank: float, column: int
) -> dict[Text, _Prefix]:
    """The beam one column further, best first."""
    best = next(iter(beam.values()))
    least = _NEGLIGIBLE * (best.closed + best.running)
    following = {
        text: _Prefix(
            (each.closed + each.running) * blank, 0.0, min(each.lead, each.closed + each.running), each.columns
        )
        for text, each in beam.items()
    }
    for text, prefix in beam.items():
        last = text[-1] if text else None
        for label, chance in choices:
            if label == last:
                following[text].running += prefix.running * chance
            weight = (prefix.closed if label == last else prefix.closed + prefix.running) * chance
            if weight < least:
                continue
            longer = following.get((*text, label))
            if longer is None:
                following[(*text, label)] = _Prefix(0.0, weight, weight, (*prefix.columns, column))
                continue
            longer.running += weight
            if weight > longer.lead:
                longer.lead, longer.columns = weight, (*prefix.columns, column)
    ranked = sorted([(-each.closed - each.running, text) for text, each in following.items()])[:_BEAM]
    return {text: following[text] for chance, text in ranked if chance <= _NEGLIGIBLE * ranked[0][0]}


def without(chances: Floats, labels: list[int]) -> Floats:
    """The chances of a reader that passes over these classes as it does over blanks."""
    folded = chances.copy()
    folded[:, -1] += folded[:, labels].sum(axis=1)
    folded[:, labels] = 0
    return folded
