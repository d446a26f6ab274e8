"""List the ways to divide a row into digits. The model reads every piece, and the best chain of them wins."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from .marks import even_out
from .planes import Array, Box, rescale
from .row import Row
from .strokes import Strokes

# Lengths are in digit heights, and costs in units of log-likelihood.
_CUT_FROM = 0.8  # Narrower ink is left whole.
_USUAL_WIDTH, _WIDEST, _WIDEST_PAIR = 1.05, 1.5, 2.1
_CUTS_PER_HEIGHT = 3
_CUT_COST = 1.0  # For each end of a piece that was cut.
_JOIN_COST = 1.0
_PAIR_COST = 2.0
_LOOP_TOLL = 0.3  # For cutting through the inside of a loop, as a share of what ink costs.
_SEAM_HEIGHT = 28  # Pixels.


@dataclass(frozen=True)
class Piece:
    """The ink between two places where a row may be divided. Places are numbered from the left."""

    start: int
    stop: int
    box: Box  # In the picture.
    cost_as_digit: float  # How unlikely its shape is for one digit.
    cost_as_pair: float
    whole: bool  # Neither cut from other ink nor joined to any.


def divide(row: Row) -> list[tuple[Piece, Array]]:
    """Each piece with its ink, 0 to 1, in the order of their starts."""
    slices = [(index, part) for index, digit in enumerate(row.digits) for part in _slice(digit, row.height)]
    owners = [-1, *(index for index, _ in slices), -1]
    pieces = []
    for start in range(len(slices)):
        joining = 0.0
        for stop in range(start + 1, len(slices) + 1):
            if stop > start + 1 and owners[stop - 1] != owners[stop]:
                joining += _joining_cost(row.digits[owners[stop - 1]], row.digits[owners[stop]], row.height)
            strokes = Strokes.union([part for _, part in slices[start:stop]])
            cuts = (owners[start] == owners[start + 1]) + (owners[stop] == owners[stop + 1])
            width, height = strokes.width / row.height, strokes.height / row.height
            only_way = stop == start + 1
            if joining > 8 or (width > _WIDEST_PAIR and not only_way):
                break
            if cuts and not only_way and (joining or width > _WIDEST or height < 0.5):
                continue
            # A sliver of any digit looks like a 1, and narrow ink is seldom two digits.
            narrowness = 5 * max(0.0, 0.5 - width) + 4 * max(0.0, 1.1 - row.digits[owners[stop]].width / row.height)
            shared = (_CUT_COST + narrowness) * cuts + 10 * max(0.0, 0.75 - height)
            as_digit = shared + joining + 9 * max(0.0, width - _USUAL_WIDTH)
            as_pair = shared + _PAIR_COST + 6 * max(0.0, 0.9 - width) if not (cuts or joining) else np.inf
            piece = Piece(start, stop, row.page.in_picture(strokes.box), as_digit, as_pair, not (cuts or joining))
            pieces.append((piece, _ink(strokes, row.page.contrast)))
    return pieces


def _joining_cost(left: Strokes, right: Strokes, height: float) -> float:
    """A digit may be written in two strokes that don't meet, as an open 4 is, but they stand close."""
    if left.overlap(right) < -0.25 * height:
        return np.inf
    full_height = min(left.height, right.height) > 0.8 * height
    return _JOIN_COST + (30 if full_height else 10) * max(0.0, left.distance(right)) / height


def _ink(strokes: Strokes, contrast: Array) -> Array:
    x, y, width, height = strokes.box
    values = contrast[strokes.y, strokes.x]
    level = float((values**3).sum() / (values**2).sum())
    return even_out(contrast[y : y + height, x : x + width], strokes.mask, level)


def _slice(strokes: Strokes, height: float) -> list[Strokes]:
    """Cut ink that is wide enough for two digits along the paths that cross least of it."""
    if strokes.width < _CUT_FROM * height:
        return [strokes]
    scale = _SEAM_HEIGHT / height
    ink = rescale(strokes.mask.astype(np.float32), scale).clip(0, 1)
    paths = _seams(ink, round(_CUTS_PER_HEIGHT * strokes.width / height))
    rows = ((strokes.y - strokes.box[1]) * len(ink) / strokes.height).astype(int)
    columns = (strokes.x - strokes.box[0] + 0.5) * ink.shape[1] / strokes.width - 0.5
    side = (columns > paths[:, rows]).sum(axis=0)
    # A sliver stays with the slice before it.
    sizes = np.bincount(side)
    firsts = [0, *(int(index) for index in np.flatnonzero(sizes > 0.008 * height**2)[1:]), len(sizes)]
    chosen = [(side >= first) & (side < last) for first, last in pairwise(firsts)]
    return [Strokes(strokes.x[each], strokes.y[each], strokes.line_middle) for each in chosen]


def _seams(ink: Array, count: int) -> Array:
    """The cheapest paths from top to bottom that keep apart: the column of each in every row, [paths, rows]."""
    middle, toll = len(ink) // 2, ink + _LOOP_TOLL * _inside_loops(ink)
    (up, above), (down, below) = _paths_from_first_row(toll[middle::-1]), _paths_from_first_row(toll[middle:])
    paths, costs = np.concatenate([up[:0:-1], down]).T, above + below - toll[middle]
    ink_before = np.take_along_axis(ink.cumsum(axis=1), paths.T, axis=1).sum(axis=0)
    least = 1.3 * _SEAM_HEIGHT  # A little less than the ink of a thin 1.
    chosen: list[int] = []
    for column in np.argsort(costs, kind="stable").tolist():
        distances = np.abs(ink_before[column] - np.array([0, ink.sum()]))
        if distances.min() > least and all(abs(ink_before[column] - ink_before[c]) > 0.4 * least for c in chosen):
            chosen.append(column)
            if len(chosen) == count:
                break
    return paths[sorted(chosen)]


def _inside_loops(ink: Array) -> Array:
    paper = cv2.connectedComponents(np.pad(ink < 0.5, 1, constant_values=True).view(np.uint8), connectivity=4)[1]
    inside: Array = (paper > 1)[1:-1, 1:-1]  # The paper around the ink is met first, and is number 1.
    return inside


def _paths_from_first_row(ink: Array) -> tuple[Array, Array]:
    """For each column, the cheapest path to the last row [rows, columns], and its cost."""
    columns = np.arange(ink.shape[1])
    moves, costs = [], ink[-1]
    for row in ink[-2::-1]:
        padded = np.pad(costs, 1, constant_values=np.inf)
        options = np.stack([padded[:-2] + 0.15, costs, padded[2:] + 0.15])  # A straight cut is a little cheaper.
        moves.append(options.argmin(axis=0) - 1)
        costs = row + options.min(axis=0)
    path = [columns]
    for move in reversed(moves):
        path.append(path[-1] + move[path[-1]])
    return np.stack(path), costs
