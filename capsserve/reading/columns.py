"""Run a line reader along a line of any length, in windows of one width.

Every line starts a window of its own, so lines share batches without changing each other's answers.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..images.crops import Line, cut_line
from ..images.found import Found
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
from .steps import Request, Steps
from .windows import cut_windows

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
        path = self.chances.argmax(axis=1)
        return int(((np.diff(path, prepend=-1) != 0) & (path != self.chances.shape[1] - 1)).sum())

    @property
    def upside_down(self) -> float:
        """The chance of it, which every character has a say in."""
        return self._voted(GEOMETRY_SIZE - 1)

    @property
    def overlapping(self) -> float:
        """The chance that it is two digits on top of each other. Only for a reader that tells that."""
        return self._voted(-1)

    def _voted(self, entry: int) -> float:
        written = 1 - self.chances[:, -1] + 1e-4
        return 0.5 + 0.5 * math.tanh(SHARPNESS * float(written @ self.poses[:, entry] / written.sum()) / 2)

    def overlap(self, one: int, other: int) -> float:
        """The share of their joint width that the characters at two columns have in common."""
        (left, right), (other_left, other_right) = (
            (self.poses[column, :2] * LINE_HEIGHT + column * COLUMN_WIDTH).tolist() for column in (one, other)
        )
        return float(
            (min(right, other_right) - max(left, other_left))
            / max(max(right, other_right) - min(left, other_left), 1e-3)
        )

    def corners(self, column: int) -> Array:
        """The corners of the character at this column, in the patch: [4, 2], the top two first."""
        left, right, top, bottom = (self.poses[column, :4] * LINE_HEIGHT).tolist()
        x, y = (column + 0.5) * COLUMN_WIDTH, LINE_HEIGHT / 2
        box = [(x + across, y + down, 1) for down in (top, bottom) for across in (left, right)]
        corners: Array = np.array(box) @ self.to_patch.T
        return corners


def read_columns(found: Found, line: Line, width: int) -> Steps[Columns]:
    """`line` is the found one, or another way to cut it."""
    cut, to_patch = cut_line(found.patch.pixels, line)
    if min(found.room) < math.inf:  # What belongs to a neighbour is wiped.
        scale = DIGIT_HEIGHT * STRETCH / line.height
        reaches = [(line.length / 2 + (room + _SHARED) * found.line.height) * scale for room in found.room]
        before, after = reaches if math.cos(line.angle) > 0 else reaches[::-1]
        places = np.arange(cut.shape[1]) + 0.5 - cut.shape[1] / 2
        cut[:, (places < -before) | (places > after)] = 0
    outputs = yield Request("lines", cut_windows(cut, width))
    count, margin = -(-cut.shape[1] // COLUMN_WIDTH), WINDOW_MARGIN // COLUMN_WIDTH

    def joined(windows: Floats) -> Floats:
        return np.concatenate([windows[0, :margin], *windows[:, margin:-margin], windows[-1, -margin:]])[:count]

    odds = np.exp(SHARPNESS * joined(outputs["scores"]))
    if lacking := len(ALPHABET) + 1 - odds.shape[1]:  # A stored reader keeps its own, shorter alphabet.
        odds = np.insert(odds, [-1] * lacking, 0, axis=1)
    return Columns(line, cut, to_patch, odds / odds.sum(axis=1, keepdims=True), joined(outputs["poses"]))
