"""Give a page's writing to the cells of its tables."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .cutting import Seen
from .found import Cell
from .grids import Grid, find_grids, pieces_on
from .line_maps import LIKELY, Detection, between
from .looks import Look
from .planes import Array
from .rows import gap_between, joined_in_field, part_of, with_overflow
from .views import turning

_HANGING = 0.1  # Of its height. Writing that crosses a rule hangs down more often than it reaches up.
_FILLED = 0.45  # A line that covers this share of two cells is two numbers.
_AT_A_WALL = 0.4  # In digit heights. Pieces any nearer may be one number that crosses it.
_COLUMNS_SAY = 1.5  # The most that a column adds to the log-odds of a cell's being a number.


@dataclass(frozen=True)
class FoundTable:
    corners: Array  # Of its cells, [rows + 1, columns + 1, 2], in the picture.
    traces: Array  # [rows, columns]: the chance of writing that is not read.
    has_words: Array

    def turned_round(self) -> "FoundTable":
        return FoundTable(*(each[::-1, ::-1] for each in vars(self).values()))


class Placed(NamedTuple):
    lines: Seen  # As the walls part and join them.
    cells: dict[Detection, Cell]  # Of those that have one.
    disputed: set[Detection]  # Their ends may be the next cell's.
    tables: list[FoundTable]  # From the top left.


def in_tables(seen: Seen, look: Look) -> Placed:
    likely = [each for each in seen if each.presence >= LIKELY]
    if not (heights := [each.line.height for each in likely if each.number > 0.5]):
        return Placed(seen, {}, set(), [])
    pieces = pieces_on(likely, look)
    grids = _in_order(find_grids(pieces, look, float(np.median(heights))))
    lines, overflowing = with_overflow(seen) if grids else (dict(seen), set())
    cells, disputed, tables = dict[Detection, Cell](), set[Detection](), []
    for table, grid in enumerate(grids):
        held: dict[tuple[int, int], dict[Detection, Look]] = defaultdict(dict)
        for whole, parts in _parted([each for each in lines if each not in cells], grid):
            own_look = lines.pop(whole)
            for part, place in parts:
                held[place][part] = own_look
        says = _columns_says(held, grid.shape)
        for (row, column), own in held.items():
            for line, look_of_line in joined_in_field(own, functools.partial(_is_walled_off, look)).items():
                swayed = _swayed(line, says[row, column])
                lines[swayed], cells[swayed] = look_of_line, (table, row, column)
                disputed.update([swayed] * (line in overflowing))
        has_words = _strongest(grid, pieces.centres[len(likely) :], np.ones(len(pieces.centres) - len(likely))) > 0
        corners = grid.corners() @ turning(look.ink.angle)[:2, :2].T
        tables.append(FoundTable(corners, _strongest(grid, *look.traces(seen)) ** 2, has_words))
    return Placed(lines, cells, disputed, tables)


def _is_walled_off(look: Look, first: Detection, second: Detection) -> bool:
    """Where a grid has missed a wall, the numbers on either side of it are still two."""
    wall, _ = between(look.maps, look.ink.inward(first.line), look.ink.inward(second.line))
    return wall > 0.5 and gap_between(first.line, second.line) > _AT_A_WALL


def _in_order(grids: Sequence[Grid]) -> list[Grid]:
    """Tables that stand side by side go from the left."""
    spans = [(corners.min(axis=(0, 1)), corners.max(axis=(0, 1))) for corners in map(Grid.corners, grids)]
    places = [
        (min(other[1] for other, end in spans if end[1] > (start[1] + stop[1]) / 2), start[0]) for start, stop in spans
    ]
    return [grids[index] for index in sorted(range(len(grids)), key=places.__getitem__)]


def _parted(
    lines: Sequence[Detection], grid: Grid
) -> Iterator[tuple[Detection, list[tuple[Detection, tuple[int, int]]]]]:
    """The lines within the grid, each with its parts and their cells. One that only crosses a wall stays whole."""
    shapes = np.reshape([tuple(vars(each.line).values())[:5] for each in lines], (-1, 5))
    middles = shapes[:, :2] - shapes[:, 3:4] * (0, _HANGING)
    reaches = shapes[:, 2:3] / 2 * np.column_stack([np.cos(shapes[:, 4]), np.sin(shapes[:, 4])])
    places = zip(*(grid.places(middles + side * reaches).tolist() for side in (0, -1, 1)), strict=True)
    for line, ((row, column), (_, start), (_, end)) in zip(lines, places, strict=True):
        if min(row, column) < 0:
            continue
        start, end = max(start, 0), end if end >= 0 else grid.shape[1]
        filled = [each for each in range(int(start), math.ceil(end)) if min(end, each + 1) - max(start, each) > _FILLED]
        if len(filled) < 2 or line.number < 0.5:
            yield line, [(line, (int(row), int(column)))]
            continue
        cuts = [0.0, *((each - start) / (end - start) for each in filled[1:]), 1.0]
        yield line, [(part_of(line, *cuts[at : at + 2]), (int(row), each)) for at, each in enumerate(filled)]


def _columns_says(held: dict[tuple[int, int], dict[Detection, Look]], shape: tuple[int, int]) -> Array:
    """For each cell, how far the others of its column hold numbers and not words, as log-odds."""
    numbers, words = np.zeros((2, *shape))
    for place, own in held.items():
        best = max(own, key=lambda each: each.presence)
        numbers[place], words[place] = best.number, best.presence - best.number
    says: Array = np.log((numbers.sum(axis=0) - numbers + 1) / (words.sum(axis=0) - words + 1))
    says[[0, -1]] = np.minimum(says[[0, -1]], 0)  # Either may be the heading, until the page is known to be upright.
    return says.clip(-_COLUMNS_SAY, _COLUMNS_SAY)


def _swayed(line: Detection, say: float) -> Detection:
    number = line.number * math.exp(say * (1 - line.printed) if say > 0 else say)
    return replace(line, number=line.presence * number / (number + line.presence - line.number))


def _strongest(grid: Grid, points: Array, chances: Array) -> Array:
    """Of the points in each cell."""
    places, strongest = grid.places(points), np.zeros(grid.shape)
    inside = (places >= 0).all(axis=1)
    np.maximum.at(strongest, tuple(places[inside].astype(int).T), chances[inside])
    return strongest
