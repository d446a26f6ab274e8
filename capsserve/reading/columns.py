"""Run a line reader along a line of any length, in windows of one width.

Every line starts a window of its own, so lines share batches without changing each other's answers.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..images.crops import Line, cut_line
from ..images.found import FoundLine
from ..images.planes import Array
from ..images.settings import (
    COLUMN_WIDTH,
    DIGIT_HEIGHT,
    GEOMETRY_SIZE,
    LINE_HEIGHT,
    SHARPNESS,
    STRETCH,
    WINDOW_MARGIN,
)
from ..tensors import Floats
from .alphabet import ALPHABET
from .steps import NetworkCall, Steps
from .windows import cut_windows

USUAL_LOG_ODDS = -3.0  # Of being upside down: what the reader gives a line that shows nothing of it.
_CORNER_SIDES = np.array([(0, 2), (1, 2), (0, 3), (1, 3)])  # Of left, right, top and bottom.
_SHARED = 0.1  # Digit heights past the middle of a gap that are still shown, since the finder errs by as much.


@dataclass(frozen=True)
class Columns:
    """What the line reader made of one cut of a line."""

    line: Line
    cut: Array
    to_patch: Array  # 2x3, from the cut's pixels.
    chances: Floats  # [T, classes + 1]
    poses: Floats  # [T, geometry + D]

    @property
    def characters(self) -> int:
        """How many there are along the likeliest path."""
        return sum(label != len(ALPHABET) for label, _ in groupby(self.chances.argmax(axis=1).tolist()))

    @property
    def upside_down(self) -> float:
        """The chance of it, which every character has a say in."""
        return _chance(self.upside_down_log_odds)

    @property
    def upside_down_log_odds(self) -> float:
        return self._voted(GEOMETRY_SIZE - 1)

    @functools.cached_property
    def overlapping(self) -> float:
        """The chance that it is two digits on top of each other. Only for a reader that tells that."""
        return _chance(self._voted(-1))

    def _voted(self, entry: int) -> float:
        written = 1 - self.chances[:, -1] + 1e-4
        return SHARPNESS * float(written @ self.poses[:, entry] / written.sum())

    def overlap(self, one: int, other: int) -> float:
        """The share of their joint width that the characters at two columns have in common."""
        (left, right), (other_left, other_right) = (
            [side * LINE_HEIGHT + column * COLUMN_WIDTH for side in self.poses[column, :2].tolist()]
            for column in (one, other)
        )
        return float(
            (min(right, other_right) - max(left, other_left))
            / max(max(right, other_right) - min(left, other_left), 1e-3)
        )

    def corners(self, columns: Sequence[int]) -> Array:
        """The corners of the characters at these columns, in the patch: [N, 4, 2], the top two first."""
        sides = self.poses[columns, :4].astype(float) * LINE_HEIGHT
        middles = [[((column + 0.5) * COLUMN_WIDTH, LINE_HEIGHT / 2)] for column in columns]
        corners: Array = (sides[:, _CORNER_SIDES] + middles) @ self.to_patch[:, :2].T + self.to_patch[:, 2]
        return corners


def _chance(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def read_columns(found: FoundLine, line: Line, width: int) -> Steps[Columns]:
    """`line` is the found one, or another way to cut it."""
    cut, to_patch = cut_line(found.patch.pixels, line)
    if min(found.room) < math.inf:  # What belongs to a neighbour is wiped.
        scale = DIGIT_HEIGHT * STRETCH / line.height
        reaches = [(line.length / 2 + (room + _SHARED) * found.line.height) * scale for room in found.room]
        before, after = reaches if math.cos(line.angle) > 0 else reaches[::-1]
        places = np.arange(cut.shape[1]) + 0.5 - cut.shape[1] / 2
        cut[:, (places < -before) | (places > after)] = 0
    outputs = yield NetworkCall("lines", cut_windows(cut, width))
    count, margin = -(-cut.shape[1] // COLUMN_WIDTH), WINDOW_MARGIN // COLUMN_WIDTH

    def joined(windows: Floats) -> Floats:
        if len(windows) == 1:
            return windows[0, :count]
        return np.concatenate([windows[0, :margin], *windows[:, margin:-margin], windows[-1, -margin:]])[:count]

    odds = np.exp(SHARPNESS * joined(outputs["scores"]))
    if lacking := len(ALPHABET) + 1 - odds.shape[1]:  # A stored reader keeps its own, shorter alphabet.
        odds = np.insert(odds, [-1] * lacking, 0, axis=1)
    return Columns(line, cut, to_patch, odds / odds.sum(axis=1, keepdims=True), joined(outputs["poses"]))
