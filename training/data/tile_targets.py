"""A picture for the finder with what is known of it, and the maps that the finder should draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from capsserve.images.crops import Line
from capsserve.images.planes import Array
from capsserve.images.settings import CELL, LINE_INSET, LINE_MAPS, TILE

QUARTER_TURNS = (76, 8, 8, 8)  # The shares of pages that are turned so far.
_CORE = 0.22  # Digit heights on either side of a line's middle that are marked as the line.
_LEAST_CORE = 0.6  # The same in cells, and along the line too.
_NUMBER, _OFFSET, _PRINT, _RULES = map(LINE_MAPS.index, ("number", "offset", "print", "rule_across"))


class Mark(NamedTuple):
    line: Line
    is_number: bool
    printed: bool = False  # Printed words are print and no line. A printed number is both.


@dataclass(frozen=True)
class Tile:
    """What is None is not known."""

    pixels: Array
    marks: Sequence[Mark]
    ink: Array | None = None  # The share of each pixel that the lines cover.
    rules: tuple[Array, Array] | None = None  # Masks of those that run across and down the picture.
    words: Array | None = None  # A mask of writing that is not marked, and is no number.
    unmarked: Array | None = None  # A mask of all writing that is not marked.


def quarter_turned(tile: Tile, quarters: int) -> Tile:
    """Clockwise."""

    def turned(plane: Array | None) -> Array | None:
        return None if plane is None else cv2.rotate(plane, cv2.ROTATE_90_CLOCKWISE)

    for _ in range(quarters):
        lines = [
            replace(line, x=len(tile.pixels) - line.y, y=line.x, angle=line.angle + math.pi / 2)
            for line, _, _ in tile.marks
        ]
        across, down = tile.rules or (None, None)
        across, down = turned(down), turned(across)
        tile = Tile(
            cv2.rotate(tile.pixels, cv2.ROTATE_90_CLOCKWISE),
            [mark._replace(line=line) for mark, line in zip(tile.marks, lines, strict=True)],
            turned(tile.ink),
            None if across is None or down is None else (across, down),
            turned(tile.words),
            turned(tile.unmarked),
        )
    return tile


def tile_targets(tile: Tile) -> tuple[Array, Array, Array]:
    """The `ink`, `maps` and `known` of a batch, for one tile."""
    shape = -(-tile.pixels.shape[0] // CELL), -(-tile.pixels.shape[1] // CELL)
    maps, known = np.zeros((2, len(LINE_MAPS), *shape), np.float32)
    known[0] = 1 if tile.unmarked is None else _cells(tile.unmarked, shape) < 0.5
    if tile.words is not None:
        known[_NUMBER] = _cells(tile.words, shape) > 0.5
    if tile.rules:
        maps[_RULES:], known[_PRINT:] = [np.minimum(CELL * _cells(each, shape), 1) for each in tile.rules], 1
    if tile.marks:
        _draw_marks(tile.marks, maps, known)
    if tile.ink is None:
        return np.full(tile.pixels.shape, -1), maps, known
    return np.minimum(tile.ink * (1.3 / max(float(tile.ink.max()), 0.2)), 1), maps, known


def _cells(mask: Array, shape: tuple[int, int]) -> Array:
    shares: Array = cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)
    return shares


def _draw_marks(marks: Sequence[Mark], maps: Array, known: Array) -> None:
    """Each cell belongs to the mark that it is nearest to."""
    rows = [(*vars(line).values(), is_number, printed) for line, is_number, printed in marks]
    table = np.array(rows, np.float32).T
    x, y, length, height, angle = table[:5, :, None, None]
    ys, xs = (np.indices(maps.shape[1:], np.float32) + 0.5) * CELL
    cos, sin = np.cos(angle), np.sin(angle)
    along, below = (xs - x) * cos + (ys - y) * sin, (ys - y) * cos - (xs - x) * sin
    half_length = np.maximum(length / 2 - LINE_INSET * height, np.maximum(0.15 * height, _LEAST_CORE * CELL))
    past_end, past_side = np.abs(along) - half_length, np.abs(below) - np.maximum(_CORE * height, _LEAST_CORE * CELL)
    nearest = np.maximum(past_end, past_side).argmin(axis=0)
    past_end, past_side, below = (
        np.take_along_axis(each, nearest[None], 0)[0] for each in (past_end, past_side, below)
    )
    height, angle, light, is_number, printed = table[3:, nearest]

    core = (0.5 - past_end / CELL).clip(0, 1) * (0.5 - past_side / CELL).clip(0, 1)
    # A small mark between cells fills none of them, and is no less there.
    peaks = np.full(len(marks), _LEAST_CORE**2, np.float32)
    np.maximum.at(peaks, nearest, core)
    core /= peaks[nearest]
    near, is_line = np.maximum(past_end, past_side) < CELL / 2, (is_number > 0) | (printed == 0)
    cos = np.cos(angle)
    sideways = np.abs(cos) < math.sqrt(0.5)
    description = np.stack([is_number, light, -np.sign(cos) * below / height, np.log(4 * height / TILE), sideways])
    maps[0], maps[_NUMBER:_PRINT], maps[_PRINT] = core * is_line, description * near, core * printed
    known[: _PRINT + 1] = np.maximum(known[: _PRINT + 1], near)
    known[_OFFSET] *= ~sideways  # A sideways line is turned before its middle is looked for.
