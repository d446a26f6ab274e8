"""From the finder's maps to the lines that they show."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from .crops import Line
from .planes import Array
from .settings import CELL, LINE_INSET, LINE_MAPS, TILE

FAINTEST = 0.2  # A line has a cell of at least this chance.
LIKELY = 0.4  # Writing with a lower chance than this is not read, and only casts doubt on the answer.
MAYBE_A_NUMBER = 0.12  # On a page, writing with a lower chance of that is taken for words.
PRINTED = 0.8
_FIRM = 0.4  # Cells of this chance that touch are one line. Where the chance dips below it, two lines meet.
# A line goes on through cells of this one: print that is taken in casts doubt, where a digit that is cut off would not.
_TRAILING = 0.1
_PRINT, _RULE_DOWN = LINE_MAPS.index("print"), LINE_MAPS.index("rule_down")
_LEAST_ORDER = 0.12  # Marks that agree less than this on a slant are taken as level.


@dataclass(frozen=True)
class Detection:
    line: Line  # Fitted as if it were about level.
    presence: float  # The chance that it is writing.
    number: float  # The chance that it is a number.
    printed: float  # The chance that it is print, if it is there at all.
    sideways: float  # The chance that it runs up or down the picture.
    extent: float  # Its length in digit heights, whichever way it runs.

    @property
    def say(self) -> float:
        """In which way the page lies. Each character has one, but a lone one hardly any."""
        return self.presence * min(4.0, max(0.0, self.extent - 1.3))


def promise(detection: Detection) -> float:
    """Ranks the lines of a picture that is said to hold one number."""
    return detection.presence + 2 * detection.number


def lines_in(maps: Array) -> list[Detection]:
    """Takes time in proportion to the size of the maps, however many lines they show."""
    rows, columns = (maps[0] > _TRAILING).nonzero()
    if not len(rows):
        return []
    pieces = _pieces(maps[0], rows, columns)
    order = pieces.argsort(kind="stable")
    rows, columns, sizes = rows[order], columns[order], np.bincount(pieces)
    lines = _fitted(maps[:, rows, columns], rows, columns, sizes[sizes > 0])
    return [_unless_in_a_phrase(each, maps) if each.printed > 0.5 else each for each in lines]


def between(maps: Array, one: Line, other: Line) -> tuple[float, float]:
    """The chances that a rule runs down between a line and the next, and that the line goes on all the way."""
    reach = LINE_INSET * one.height
    left, right = sorted((one.x + one.length / 2 - reach, other.x - other.length / 2 + reach))
    y = (one.y + other.y) / 2
    top, bottom = (max(0, int((y + side * one.height) / CELL)) for side in (-0.6, 0.6))
    gap = maps[:, top : bottom + 1, max(0, int(left / CELL)) : max(0, int(right / CELL)) + 1]
    return (float(gap[_RULE_DOWN].max(axis=1).mean()), float(gap[0].max(axis=0).min())) if gap.size else (0.0, 0.0)


def slant_of(maps: Array) -> float:
    """How far, within 45 degrees, the rules and the lines are turned clockwise from the picture's sides."""
    total, weight = 0j, 1e-6
    for plane in (maps[0], *maps[_PRINT:]):
        smooth = cv2.GaussianBlur(plane, (0, 0), 1.0)
        edges = cv2.Scharr(smooth, cv2.CV_32F, 1, 0) + 1j * cv2.Scharr(smooth, cv2.CV_32F, 0, 1)
        edges = edges[np.abs(edges) > 0.3]
        # At four times their angle, what runs across and what runs down agree.
        total, weight = (
            total + complex((edges**4 / np.abs(edges) ** 2).sum()),
            weight + float((np.abs(edges) ** 2).sum()),
        )
    return cmath.phase(total) / 4 if abs(total) > _LEAST_ORDER * weight else 0.0


def _unless_in_a_phrase(seen: Detection, maps: Array) -> Detection:
    """Where the print goes on past the ends of a printed number, that is only a part of it."""
    line = seen.line.scaled(1 / CELL, 1 / CELL, 0, 0)
    reach, row = line.length / 2 + 0.3 * line.height, min(max(0, int(line.y)), maps.shape[1] - 1)
    columns = [int(x) for x in (line.x - reach, line.x + reach) if 0 <= x < maps.shape[2]]
    return replace(seen, number=seen.number * (1 - float(maps[_PRINT, row, columns].max(initial=0))))


def _pieces(chances: Array, rows: Array, columns: Array) -> Array:
    """A number for each of these cells, which those of one line share. A faint cell goes with the nearest firm one."""
    count, faint = cv2.connectedComponents((chances > _TRAILING).view(np.uint8))
    pieces: Array = faint[rows, columns]
    weak = chances <= _FIRM
    # Where no two firm cells are apart, as in most close-ups, there is nothing to part.
    if cv2.connectedComponents((~weak).view(np.uint8))[0] <= 2:
        return pieces
    nearest: Array = cv2.distanceTransformWithLabels(weak.view(np.uint8), cv2.DIST_L2, 3)[1]
    home = np.zeros(int(nearest.max()) + 1, pieces.dtype)
    home[nearest[~weak]] = faint[~weak]
    owners = nearest[rows, columns]
    return np.where(home[owners] == pieces, count + owners, pieces)


def _fitted(values: Array, rows: Array, columns: Array, sizes: Array) -> Iterator[Detection]:
    """The straight line through the middles that each piece's cells point to. The pieces have `sizes` cells each."""
    starts = sizes.cumsum() - sizes
    chance, xs, ys = values[0].astype(float), (columns + 0.5) * CELL, (rows + 0.5) * CELL
    presences = np.maximum.reduceat(chance, starts)
    # A firm end is blurred over a cell or so, which is no part of the line.
    inset = CELL * (chance <= 0.3 * presences.repeat(sizes))
    ends = np.maximum.reduceat([-xs - inset, xs - inset, -ys, ys], starts, axis=1)
    # Cells count by the square of their chance. What describes a line comes multiplied by it once.
    weights = chance**2
    described, pulls = values[1:_PRINT] * chance, weights * xs
    terms = [weights, pulls, pulls * xs, weights * ys, pulls * ys, described[2] * xs, weights * values[_PRINT]]
    sums = np.add.reduceat([*terms, *described], starts, axis=1)
    for presence, sides, means in zip(presences.tolist(), ends.T.tolist(), (sums / sums[0]).T.tolist(), strict=True):
        if presence > FAINTEST:
            yield _detection(presence, sides, means[1:])


def _detection(presence: float, sides: list[float], means: list[float]) -> Detection:
    mean_x, mean_xx, mean_y, mean_xy, mean_x_offset, printed, number, light, offset, log_height, sideways = means
    height = math.exp(min(2.0, max(-4.0, log_height))) * TILE / 4
    mean_y, mean_xy = mean_y + offset * height, mean_xy + mean_x_offset * height
    # A short line says little about its slope, so it is drawn towards level.
    slope = (mean_xy - mean_x * mean_y) / (mean_xx - mean_x**2 + 0.1 * height**2)
    left, right, depth = -sides[0] - CELL / 2, sides[1] + CELL / 2, sides[2] + sides[3]
    x, angle = (left + right) / 2, math.atan(slope)
    y, length = mean_y + slope * (x - mean_x), (right - left) / math.cos(angle) + 2 * LINE_INSET * height
    line, extent = Line(x, y, length, height, angle, light > 0.5), max(right - left, depth) / height
    return Detection(line, presence, presence * number, min(1.0, printed / presence), sideways, extent + 2 * LINE_INSET)
