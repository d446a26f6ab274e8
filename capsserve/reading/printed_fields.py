"""Find where a form asks to be written on: its table cells, boxes, combs, lines and check boxes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from ..images.boxes import place
from ..images.decode import Decoded
from ..images.form_layout import layout_of
from ..images.planes import Array, Box, window
from ..images.printed_boxes import LOWEST, centre, holds, in_combs, is_cell, is_empty, print_of, rectangles_in, union
from ..images.tiles import Finder
from .template import Region

# Lengths are in pixels of `print_of`.
_SHORTEST_LINE = 90
_OVER_A_LINE, _UNDER_A_LINE = 60, 12  # The room that writing on a line takes.
_RIM = 5  # A field takes in its own walls.
_SAME_BOX = 0.35  # The share of its size by which a box may differ from the cell that it is.
_REGULAR = 0.75  # Unless this share of the boxes in a grid are one cell of it each, they only happen to touch.


class PrintedField(NamedTuple):
    box: Box
    cells: int  # More than one in a comb.
    empty: bool
    type: Literal["checkbox", "table"] | None = None
    has_number: bool = False  # A handwritten one.

    @property
    def is_wanted(self) -> bool:
        """The others hold prompts, headings and names."""
        return self.empty or self.has_number


def find_fields(picture: Decoded, finder: Finder, whole_tables: bool = False) -> list[PrintedField]:
    """In reading order, and in the picture's own pixels."""
    ink, layout = print_of(picture), layout_of(picture, finder)
    size = ink.shape[1], len(ink)
    rectangles, squares = rectangles_in(ink)
    boxes = [box for box in rectangles if is_cell(box, rectangles)]
    tables = [cells for corners in layout.tables if (cells := _cells(corners * size, boxes, squares))]
    # The weave of a cloth under the sheet is a grid too, but it has neither boxes nor numbers.
    tables = [cells for cells in tables if {*cells} & {*boxes} or _any_in(union(cells), layout.numbers * size)]
    outlines = list(map(union, tables))
    runs = in_combs([box for box in boxes if not _is_in(box, outlines)])
    squares = [box for box in squares if not _is_in(box, [union(run) for run in runs if len(run) > 1])]

    found = [PrintedField(box, 1, True, "checkbox") for box in squares]
    found += [
        PrintedField(union(run), len(run), all(is_empty(ink, cell) for cell in run))
        for run in runs
        if not any(_is_in(square, run) for square in squares)
    ]
    found += _on_lines(ink, [rule * size for rule in layout.rules], [*rectangles, *outlines])
    if whole_tables:
        found += [PrintedField(box, 1, True, "table") for box in outlines]
    else:
        cells = [box for cells in tables for box in cells if not any(_is_in(square, [box]) for square in squares)]
        found += [
            PrintedField(box, 1, (box not in boxes or is_empty(ink, box)) and not _any_in(box, layout.pieces * size))
            for box in cells
        ]
    return [
        field._replace(
            box=place(_padded(field.box, size), size, picture.region),
            has_number=_any_in(field.box, layout.numbers * size),
        )
        for field in _in_order(found)
    ]


def as_regions(fields: list[PrintedField]) -> list[Region]:
    return [Region(f"field_{number}", field.box, type=field.type) for number, field in enumerate(fields, 1)]


def _cells(corners: Array, boxes: list[Box], squares: list[Box]) -> list[Box]:
    """Within their walls, as the print shows them where it can. None if the grid only joins boxes that stand apart."""
    upright, level = (corners[1:, :, 0] + corners[:-1, :, 0]) / 2, (corners[:, 1:, 1] + corners[:, :-1, 1]) / 2
    sides = np.stack([upright[:, :-1], level[:-1], upright[:, 1:], level[1:]], axis=-1).reshape(-1, 4).clip(0)
    cells = [
        (left + 2, top + 2, max(1, right - left - 4), max(1, bottom - top - 4))
        for left, top, right, bottom in sides.round().astype(int).tolist()
    ]
    outline, misfits, fits = union(cells), 0, 0
    for x, y, width, height in (box for box in {*boxes, *squares} if _is_in(box, [outline])):
        strays = (np.abs(sides - (x, y, x + width, y + height)) / ((width, height) * 2)).max(axis=1)
        if (x, y, width, height) in squares:  # A table may have a column of check boxes, but they are not its walls.
            misfits += int(np.abs(sides[:, 0] - x).min() < _RIM)
        elif strays.min() < _SAME_BOX:
            cells[strays.argmin()], fits = (x, y, width, height), fits + 1
        else:
            misfits += not any(_is_in(square, [(x, y, width, height)]) for square in squares)
    return cells if fits >= _REGULAR * (fits + misfits) else []


def _on_lines(ink: Array, rules: list[Array], boxes: list[Box]) -> Iterator[PrintedField]:
    """Rules that are no box's wall and have room over them. Ticks that stand on one make it a comb."""
    for rule in rules:
        (x, top), (width, rise) = (
            rule.min(axis=0).clip(0).astype(int).tolist(),
            np.ptp(rule, axis=0).astype(int).tolist(),
        )
        x, top, width = max(0, x - 2), max(0, top - _RIM), width + 4
        if width < _SHORTEST_LINE or any(_is_wall((x, top, width, rise + 2 * _RIM), box) for box in boxes):
            continue
        inked = ink[window((x, top, width, rise + 2 * _RIM))].mean(axis=1)
        y = top + int((inked >= 0.8 * inked.max()).argmax())
        # Rows over the line, from the nearest. The room ends where print runs across it.
        over = ink[max(0, y - _OVER_A_LINE) : y, x : x + width][::-1]
        room = next((row for row, share in enumerate(over.mean(axis=1).tolist()) if row > 3 and share > 0.3), len(over))
        if room < LOWEST:
            continue
        ticks = np.flatnonzero(np.diff(over[1:8].all(axis=0), prepend=False))[::2].tolist()
        steps = [right - left for left, right in pairwise(ticks)]
        is_comb = len(steps) > 1 and max(steps) < 1.2 * min(steps)
        box = x, y - room + _RIM, width, room + _UNDER_A_LINE - _RIM
        yield PrintedField(box, len(steps) if is_comb else 1, is_comb or is_empty(ink, (x, y - room, width, room)))


def _is_wall(line: Box, rectangle: Box) -> bool:
    (x, y, width, height), (left, top, across, down) = line, rectangle
    level = any(y - _RIM <= edge <= y + height + _RIM for edge in (top, top + down))
    parts_it = top < y < top + down and width > 0.8 * across
    return (level or parts_it) and x < left + across and left < x + width


def _is_in(box: Box, others: list[Box]) -> bool:
    return any(holds(other, *centre(box)) for other in others)


def _any_in(box: Box, points: Array) -> bool:
    return bool(((box[:2] <= points) & (points <= np.add(box[:2], box[2:]))).all(axis=1).any())


def _in_order(fields: list[PrintedField]) -> list[PrintedField]:
    """Each continues the row whose last field is level with it, so that a row may slope."""
    rows: list[list[PrintedField]] = []
    for field in sorted(fields, key=lambda field: field.box):
        rises = [abs(centre(field.box)[1] - centre(row[-1].box)[1]) for row in rows]
        if rises and min(rises) < 0.3 * field.box[3]:
            rows[rises.index(min(rises))].append(field)
        else:
            rows.append([field])
    return [field for row in sorted(rows, key=lambda row: centre(row[0].box)[1]) for field in row]


def _padded(box: Box, size: tuple[int, ...]) -> Box:
    left, top = (min(max(0, box[axis] - _RIM), size[axis] - 1) for axis in (0, 1))
    return left, top, min(size[0], box[0] + box[2] + _RIM) - left, min(size[1], box[1] + box[3] + _RIM) - top
