"""Tables with no rules down them: numbers that stand in rows and columns. Lengths are in digit heights."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..planes import Array
from .bands import column_spans, pitch_of, row_middles
from .grid import Grid, Wall
from .pieces import Pieces
from .straightening import Straightening, neighbours, straightening_of

_WIDEST_GAP, _MOST_EMPTY_ROWS = 7.0, 2  # Between the rows of one table.
_NAMES = 16.0  # Words this far before the first column name the rows.
_FULLEST_GAPS = 0.3  # The least share of the cells that hold a number.
_STRAYS = 0.15  # The largest share of the numbers that share a cell, or have a column to themselves.


def unruled_grids(pieces: Pieces, across: list[Array], height: float) -> Iterator[Grid]:
    """`across` are the page's rules, which show how its rows run."""
    numbers = pieces.centres[pieces.is_number]
    if len(numbers) < 3 or not (columns := neighbours(numbers, 1, height)):
        return
    rules = [rule for rule in across if np.ptp(rule[:, 0]) > 8 * height]
    rows = [*rules, *neighbours(numbers, 0, height)]
    straightening = straightening_of(rows, columns, height)
    pieces = pieces._replace(centres=straightening(pieces.centres))
    middles, _ = row_middles(pieces.only(pieces.is_number), height)
    ruled_at = np.sort([straightening(rule)[:, 1].mean() for rule in rules])
    for block in _blocks(middles, pieces, height):
        if grid := _grid(block, ruled_at, pieces, straightening, height):
            yield grid


def _blocks(middles: Array, pieces: Pieces, height: float) -> list[Array]:
    """Runs of two or more rows. A wide gap parts them, and so does a narrower one that holds a heading."""
    if len(middles) < 2:
        return []
    pitch, steps = pitch_of(middles), np.diff(middles)
    numbers, words = pieces.only(pieces.is_number), pieces.only(~pieces.is_number)
    over_numbers = words.centres[words.centres[:, 0] + words.lengths / 2 > numbers.centres[:, 0].min(), 1]
    headed = [
        ((upper + 0.7 * pitch < over_numbers) & (over_numbers < lower - 0.7 * pitch)).any()
        for upper, lower in pairwise(middles)
    ]
    parted = (steps > (_MOST_EMPTY_ROWS + 1.4) * pitch) | (pitch > _WIDEST_GAP * height) | headed
    return [block for block in np.split(middles, np.flatnonzero(parted) + 1) if len(block) > 1]


def _grid(middles: Array, ruled_at: Array, pieces: Pieces, straightening: Straightening, height: float) -> Grid | None:
    pitch, (xs, ys) = pitch_of(middles), pieces.centres.T
    borders = [middles[0] - pitch / 2, *_borders(middles, ruled_at, height), middles[-1] + pitch / 2]
    in_rows = (borders[0] < ys) & (ys < borders[-1])
    numbers = pieces.only(in_rows & pieces.is_number)
    spans = column_spans(numbers, height)
    if not _is_a_table(numbers, borders, spans):
        return None

    in_column = np.any([(left - height < xs) & (xs < right + height) for left, right in spans], axis=0)
    if (in_rows & in_column & ~pieces.is_number).sum() > len(numbers.lengths):  # Numbers in running text.
        return None
    near = (spans[0][0] - _NAMES * height < xs) & (xs < spans[-1][1] + _NAMES / 3 * height)
    words = pieces.only(in_rows & near & ~in_column)
    for left, right in column_spans(words._replace(lengths=words.lengths + height), height):
        if ((left < words.centres[:, 0]) & (words.centres[:, 0] < right)).sum() > max(1, len(middles) / 3):
            spans.append((left + height / 2, right - height / 2))
    spans.sort()
    headings = ys[in_column & (borders[0] - 1.3 * pitch < ys) & (ys < borders[0])]
    if len(headings) > (len(spans) - 1) / 2:
        borders.insert(0, float(headings.min()) - pitch / 2)
    walls = [
        spans[0][0] - height / 2,
        *((one[1] + other[0]) / 2 for one, other in pairwise(spans)),
        spans[-1][1] + height / 2,
    ]
    return Grid(straightening, list(map(Wall, borders)), list(map(Wall, walls)))


def _borders(middles: Array, ruled_at: Array, height: float) -> Iterator[float]:
    """Two rules between two rows of writing enclose an empty row."""
    for upper, lower in pairwise(middles.tolist()):
        rules = ruled_at[(upper < ruled_at) & (ruled_at < lower)]
        rules = rules[np.diff(rules, prepend=-np.inf) > height]
        yield from rules if len(rules) > 1 else [(upper + lower) / 2]


def _is_a_table(numbers: Pieces, borders: list[float], spans: list[tuple[float, float]]) -> bool:
    count, (xs, ys) = len(numbers.lengths), numbers.centres.T
    columns = np.searchsorted([right for _, right in spans], xs)
    filled = len(np.unique(np.searchsorted(borders, ys) * len(spans) + columns))
    strays = count - filled + int((np.bincount(columns) == 1).sum())
    return count > 2 and strays <= _STRAYS * count and filled >= _FULLEST_GAPS * (len(borders) - 1) * len(spans)
