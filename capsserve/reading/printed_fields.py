"""Find where a form asks to be written on: its boxes, table cells, combs and lines."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from ..images.boxes import place
from ..images.decode import Decoded
from ..images.planes import Array, Box, rescale
from .template import Region

_SIDE = 1800  # The longer side at which a form is searched, about 150 dpi for A4. Lengths below are in its pixels.
_PAPER_KERNEL = np.ones((25, 25), np.uint8)
_FAINTEST_PRINT = 0.13
_LOWEST, _HIGHEST = 22, 260  # Of a field.
_SQUARENESS = 0.92  # The share of its least rectangle that a cell fills.
_WIDEST_COMB_CELL = 1.35  # Width to height. A wider cell holds a whole number.
_SHORTEST_LINE = 90
_OVER_A_LINE, _UNDER_A_LINE = 60, 12  # The room that writing on a line takes.
_RIM = 5  # A field takes in its own walls.


class PrintedField(NamedTuple):
    box: Box
    cells: int  # More than one in a comb.
    empty: bool


def find_fields(picture: Decoded) -> list[PrintedField]:
    """In reading order, and in the picture's own pixels."""
    ink = _ink(picture)
    rectangles = _rectangles(ink)
    cells = [box for box in rectangles if _is_cell(box, rectangles)]
    found = [*_joined_into_combs(cells, ink), *_on_lines(ink, rectangles)]
    size = ink.shape[1], len(ink)
    return [field._replace(box=place(_padded(field.box, size), size, picture.region)) for field in _in_order(found)]


def as_regions(fields: list[PrintedField]) -> list[Region]:
    return [Region(name=f"field_{number}", box=field.box, digits="number") for number, field in enumerate(fields, 1)]


def _ink(picture: Decoded) -> Array:
    pixels = picture.view(_SIDE)
    pixels = rescale(pixels, _SIDE / max(pixels.shape))
    darkest = pixels.min(axis=2) if pixels.ndim == 3 else pixels  # Boxes are often printed in a pale colour.
    paper = cv2.morphologyEx(darkest, cv2.MORPH_CLOSE, _PAPER_KERNEL)
    printed = (paper - darkest > _FAINTEST_PRINT * np.maximum(paper, 64)).view(np.uint8)
    return cv2.morphologyEx(printed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))


def _rectangles(ink: Array) -> list[Box]:
    """The rectangular holes in the print."""
    outlines, hierarchy = cv2.findContours(ink, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = []
    for outline, (*_, parent) in zip(outlines, hierarchy[0] if outlines else (), strict=True):
        sides = cv2.minAreaRect(outline)[1]
        # Print that touches a wall dents the hole, but not its hull.
        filled = cv2.contourArea(cv2.convexHull(outline)) > _SQUARENESS * sides[0] * sides[1]
        if parent >= 0 and filled and min(sides) >= _LOWEST:
            x, y, width, height = cv2.boundingRect(outline)
            holes.append((x, y, width, height))
    return holes


def _is_cell(box: Box, rectangles: list[Box]) -> bool:
    """A frame around other boxes is none."""
    _, _, width, height = box
    fits = height <= _HIGHEST and width > 0.45 * height
    return fits and not any(other[3] < height and _holds(box, *_centre(other)) for other in rectangles)


def _joined_into_combs(cells: list[Box], ink: Array) -> list[PrintedField]:
    runs: list[list[Box]] = []
    for cell in sorted(cells):
        if run := next((run for run in runs if _continues_a_comb(run[-1], cell)), None):
            run.append(cell)
        else:
            runs.append([cell])
    return [PrintedField(_union(run), len(run), all(_is_empty(ink, cell) for cell in run)) for run in runs]


def _continues_a_comb(last: Box, cell: Box) -> bool:
    x, y, width, height = last
    alike = abs(cell[2] - width) < 0.15 * width and abs(cell[3] - height) < 0.15 * height
    near = abs(cell[1] - y) < 0.2 * height and cell[0] - x - width < 0.45 * width
    return alike and near and width < _WIDEST_COMB_CELL * height


def _on_lines(ink: Array, rectangles: list[Box]) -> list[PrintedField]:
    """Lines that are no cell's wall and have room over them. Ticks that stand on one make it a comb."""
    thick = cv2.morphologyEx(
        cv2.dilate(ink, np.ones((3, 1), np.uint8)), cv2.MORPH_OPEN, np.ones((1, _SHORTEST_LINE + 1), np.uint8)
    )
    fields = []
    for x, y, width, height, area in cv2.connectedComponentsWithStats(thick)[2][1:].tolist():
        if area > 10 * width or any(_is_wall((x, y, width, height), each) for each in rectangles):
            continue
        # Rows over the line, from the nearest. The room ends where print runs across it.
        over = ink[max(0, y - _OVER_A_LINE) : y, x : x + width][::-1]
        room = next((row for row, share in enumerate(over.mean(axis=1).tolist()) if row > 3 and share > 0.3), len(over))
        if room < _LOWEST:
            continue
        ticks = np.flatnonzero(np.diff(over[1:8].all(axis=0), prepend=False))[::2].tolist()
        steps = [right - left for left, right in pairwise(ticks)]
        is_comb = len(steps) > 1 and max(steps) < 1.2 * min(steps)
        box = x, y - room + _RIM, width, room + height + _UNDER_A_LINE - 2 * _RIM
        fields.append(
            PrintedField(box, len(steps) if is_comb else 1, is_comb or _is_empty(ink, (x, y - room, width, room)))
        )
    return fields


def _is_wall(line: Box, rectangle: Box) -> bool:
    (x, y, width, height), (left, top, across, down) = line, rectangle
    level = any(y - _RIM <= edge <= y + height + _RIM for edge in (top, top + down))
    return level and x < left + across and left < x + width


def _in_order(fields: list[PrintedField]) -> list[PrintedField]:
    rows: list[list[PrintedField]] = []
    for field in sorted(fields, key=lambda field: _centre(field.box)[1]):
        if rows and _centre(field.box)[1] - _centre(rows[-1][-1].box)[1] < 0.3 * field.box[3]:
            rows[-1].append(field)
        else:
            rows.append([field])
    return [field for row in rows for field in sorted(row)]


def _is_empty(ink: Array, box: Box) -> bool:
    x, y, width, height = box
    rim = max(_RIM, height // 7)
    return int(ink[y + rim : y + height - rim, x + rim : x + width - rim].sum()) < _LOWEST


def _padded(box: Box, size: tuple[int, ...]) -> Box:
    left, top = max(0, box[0] - _RIM), max(0, box[1] - _RIM)
    return left, top, min(size[0], box[0] + box[2] + _RIM) - left, min(size[1], box[1] + box[3] + _RIM) - top


def _union(boxes: list[Box]) -> Box:
    left, top = (min(box[axis] for box in boxes) for axis in (0, 1))
    right, bottom = (max(box[axis] + box[axis + 2] for box in boxes) for axis in (0, 1))
    return left, top, right - left, bottom - top


def _centre(box: Box) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def _holds(box: Box, x: float, y: float) -> bool:
    return box[0] <= x <= box[0] + box[2] and box[1] <= y <= box[1] + box[3]
