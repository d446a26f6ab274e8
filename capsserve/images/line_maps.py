"""From the finder's maps to the lines that they show."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from .crops import Line
from .planes import Array
from .settings import CELL, TILE

FAINTEST = 0.2  # A line has a cell of at least this chance.
# It goes on through cells of this one: print that is taken in casts doubt, where a digit that is cut off would not.
_TRAILING = 0.06
_MAX_PIECES = 96
_WIDEST_GAP = 6.0  # In digit heights: a few empty boxes.


@dataclass(frozen=True)
class Detection:
    line: Line
    presence: float  # The chance that it is writing.
    number: float  # The chance that it is a written number.


def lines_in(maps: Array) -> list[Detection]:
    """Pieces that continue each other are one line."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats((maps[0] > _TRAILING).view(np.uint8))
    likely = set(pieces[maps[0] > FAINTEST].tolist())
    largest = sorted(likely, key=lambda piece: -stats[piece, cv2.CC_STAT_AREA])[:_MAX_PIECES]
    groups: list[tuple[Array, Detection]] = []  # The cells of each line so far, and its last piece.
    for piece in sorted(largest, key=lambda piece: stats[piece, cv2.CC_STAT_LEFT]):
        cells = np.argwhere(pieces == piece)
        found = _fitted(maps, cells)
        for index, (earlier, last) in enumerate(groups):
            if _continues(last, found):
                further = found.line.x + found.line.length / 2 > last.line.x + last.line.length / 2
                groups[index] = np.concatenate([earlier, cells]), found if further else last
                break
        else:
            groups.append((cells, found))
    return [last if len(groups) == len(largest) else _fitted(maps, cells) for cells, last in groups]


def _fitted(maps: Array, cells: Array) -> Detection:
    """The straight line through the middles that these cells point to."""
    values = maps[:, cells[:, 0], cells[:, 1]]
    chance, (number, light, offset, log_height) = values[0], values[1:] / values[0]
    weights = chance**2 / (chance**2).sum()
    height = math.exp(min(2.0, max(-4.0, weights @ log_height))) * TILE / 4
    xs, ys = (cells[:, 1] + 0.5) * CELL, (cells[:, 0] + 0.5) * CELL + offset * height
    mean_x, mean_y = weights @ xs, weights @ ys
    # A short line says little about its slope, so it is drawn towards level.
    slope = weights @ ((xs - mean_x) * (ys - mean_y)) / (weights @ (xs - mean_x) ** 2 + 0.1 * height**2)
    presence = float(chance.max())
    # A firm end is blurred over a cell or so, which is no part of the line.
    firm = xs[chance > 0.3 * presence]
    left = min(float(firm.min()), float(xs.min()) + CELL) - CELL / 2
    right = max(float(firm.max()), float(xs.max()) - CELL) + CELL / 2
    x, angle = (left + right) / 2, math.atan(slope)
    y, length = float(mean_y + slope * (x - mean_x)), (right - left) / math.cos(angle)
    line = Line(x, y, length, height, angle, bool(weights @ light > 0.5))
    return Detection(line, presence, presence * float(weights @ number))


def _continues(first: Detection, second: Detection) -> bool:
    one, other = first.line, second.line
    height = max(one.height, other.height)
    gap = other.x - other.length / 2 - (one.x + one.length / 2)
    between = other.x - other.length / 2 - gap / 2
    step = (one.y + math.tan(one.angle) * (between - one.x)) - (other.y + math.tan(other.angle) * (between - other.x))
    widest = _WIDEST_GAP if min(first.number, second.number) > 0.5 else 1.0
    alike = min(one.height, other.height) > 0.5 * height
    return alike and gap < widest * height and abs(step) < 0.5 * height + 0.15 * max(gap, 0)
