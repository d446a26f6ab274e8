"""Decode the columns of a line reader: connectionist temporal classification (Graves et al., 2006).

Where no character runs on from one column into the next, the two sides are spelled independently. So a search is needed
only within a stretch of a few columns, and a line's likeliest texts differ from its best in a few stretches.
"""

import math
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..tensors import Floats

_MOST_TEXTS, _BEAM = 8, 12
_NEGLIGIBLE = 1e-3  # A class less likely than this in a column, or a text this much less likely than the best.
_FAINTEST_PATH = 2e-4  # Of the best one's chance. It is less, since several paths add up to a text.
_BLANK = -1

Text = tuple[int, ...]
_Column = tuple[int, list[tuple[int, float]]]  # Its place, and the chance of each class that it may hold.
_Piece = tuple[float, Text, tuple[int, ...]]  # A stretch's chance of this text, with the characters' columns.


class Spelling(NamedTuple):
    chance: float  # Summed over every way in which the columns spell the text.
    columns: tuple[int, ...]  # Where each character is, in the likeliest of them.


def spellings(chances: Floats) -> dict[Text, Spelling]:
    """The likeliest texts, given chances [T, classes + 1] whose last class is the blank."""
    written = chances[:, :-1]
    columns, labels = (written > _NEGLIGIBLE).nonzero()
    blanks, running_on, last = chances[:, -1].tolist(), np.einsum("tc,tc->t", written[:-1], written[1:]).tolist(), -2
    stretches: list[list[_Column]] = []
    for column, label, chance in zip(columns.tolist(), labels.tolist(), chances[columns, labels].tolist(), strict=True):
        if column > last:
            if column > last + 1 or running_on[last] < _NEGLIGIBLE:
                stretches.append([])
            stretches[-1].append((column, [(_BLANK, blanks[column])]))
            blanks[column], last = 1.0, column
        stretches[-1][-1][1].append((label, chance))
    return _joined([_pieces(stretch) for stretch in stretches], math.prod(blanks))


def _pieces(stretch: list[_Column]) -> list[_Piece]:
    """Best first, by beam search. Paths that have spelled one text and end in one class go on as one."""
    if len(stretch) == 1:
        [(column, options)] = stretch
        pieces = [(chance, (label,), (column,)) if label != _BLANK else (chance, (), ()) for label, chance in options]
        return sorted(pieces, reverse=True)
    # Their chance, and the chance and the columns of the likeliest among them.
    beam: dict[tuple[Text, int], tuple[float, float, tuple[int, ...]]] = {((), _BLANK): (1.0, 1.0, ())}
    for column, options in stretch:
        paths, beam = sorted(beam.items(), key=itemgetter(1), reverse=True)[:_BEAM], {}
        least = _FAINTEST_PATH * paths[0][1][0]
        for (text, last), (total, lead, places) in paths:
            for label, chance in options:
                if total * chance < least:
                    continue
                is_new = label not in (_BLANK, last)
                key = (*text, label) if is_new else text, label
                other_total, other_lead, other_places = beam.get(key, (0.0, -1.0, ()))
                if lead * chance > other_lead:
                    other_lead, other_places = lead * chance, (*places, column) if is_new else places
                beam[key] = other_total + total * chance, other_lead, other_places
    texts: dict[Text, _Piece] = {}
    for (text, _), (total, _, places) in sorted(beam.items(), key=itemgetter(1)):
        texts[text] = total + texts[text][0] if text in texts else total, text, places
    return sorted(texts.values(), reverse=True)


def _variants(stretches: list[list[_Piece]]) -> list[tuple[float, dict[int, _Piece]]]:
    """The likeliest lines: each one's chance as a share of the best one's, and the pieces in which it differs."""
    changes = [
        (piece[0] / pieces[0][0], place, piece) for place, pieces in enumerate(stretches) for piece in pieces[1:]
    ]
    lines: list[tuple[float, dict[int, _Piece]]] = [(1.0, {})]
    least = _NEGLIGIBLE
    for odds, place, piece in sorted(changes, reverse=True):
        if odds < least:
            break
        for share, changed in lines[:]:
            if share * odds < least:
                break
            if place not in changed:
                lines.append((share * odds, changed | {place: piece}))
        lines.sort(key=itemgetter(0), reverse=True)
        if len(lines) >= _BEAM:
            lines, least = lines[:_BEAM], lines[_BEAM - 1][0]
    return lines


def _joined(stretches: list[list[_Piece]], between: float) -> dict[Text, Spelling]:
    """`between` is the chance that the columns between the stretches are blank."""
    chances, best_labels, best_columns = zip(*[pieces[0] for pieces in stretches], (between, (), ()), strict=True)
    best, texts = math.prod(chances), dict[Text, Spelling]()
    for share, changed in _variants(stretches):
        labels, columns = [*best_labels], [*best_columns]
        for place, piece in changed.items():
            _, labels[place], columns[place] = piece
        if earlier := texts.get(text := sum(labels, ())):  # A character that may stand in either of two stretches.
            texts[text] = Spelling(earlier.chance + best * share, earlier.columns)
        elif len(texts) < _MOST_TEXTS:
            texts[text] = Spelling(best * share, sum(columns, ()))
    return texts


def without(chances: Floats, labels: list[int]) -> Floats:
    """The chances of a reader that passes over these classes as it does over blanks."""
    folded = chances.copy()
    folded[:, -1] += folded[:, labels].sum(axis=1)
    folded[:, labels] = 0
    return folded
