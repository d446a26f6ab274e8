"""Join the strokes on a line that belong to one digit, and tell them from points, dashes and specks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .marks import Mark
from .planes import Array, Box, stroke_width


@dataclass(frozen=True, eq=False)
class Strokes:
    """Some of a page's ink."""

    x: Array
    y: Array
    line_middle: float  # The height of the middle of the line of writing, at this place.

    @staticmethod
    def of(mark: Mark, labels: Array, line_middle: float) -> "Strokes":
        y, x = np.nonzero(mark.mask(labels))
        return Strokes(x + mark.left, y + mark.top, line_middle)

    @staticmethod
    def union(parts: Sequence["Strokes"]) -> "Strokes":
        x, y = np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts])
        return Strokes(x, y, parts[0].line_middle)

    @cached_property
    def box(self) -> Box:
        left, top = int(self.x.min()), int(self.y.min())
        return left, top, int(self.x.max()) + 1 - left, int(self.y.max()) + 1 - top

    @property
    def width(self) -> int:
        return self.box[2]

    @property
    def height(self) -> int:
        return self.box[3]

    @property
    def size(self) -> int:
        return max(self.box[2:])

    @cached_property
    def mask(self) -> Array:
        mask = np.zeros((self.height, self.width), bool)
        mask[self.y - self.box[1], self.x - self.box[0]] = True
        return mask

    def overlap(self, other: "Strokes", axis: int = 0) -> int:
        """Across for axis 0, down for 1; negative where there is a gap."""
        ends = [each.box[axis] + each.box[axis + 2] for each in (self, other)]
        return min(ends) - max(self.box[axis], other.box[axis])

    def distance(self, other: "Strokes") -> float:
        mine, theirs = (np.s_[:: len(each.x) // 300 + 1] for each in (self, other))
        return float(np.hypot(self.x[mine, None] - other.x[theirs], self.y[mine, None] - other.y[theirs]).min()) - 1


def join_strokes(marks: list[Strokes], height: float) -> tuple[list[Strokes], list[Strokes]]:
    """What may be digits, and what are other signs, both left to right. `height` is that of a usual digit."""
    pen = float(np.median([stroke_width(mark.mask) for mark in marks if mark.height >= 0.5 * height]))
    digits = [mark for mark in marks if mark.height >= 0.75 * height]
    loose = sorted((mark for mark in marks if mark not in digits), key=lambda mark: -mark.size)
    alone: list[Strokes] = []
    while loose:
        part = loose.pop()
        near = (other for other in (*digits, *loose, *alone) if part.overlap(other) > -0.35 * height)
        host = min(near, key=lambda other: _reluctance(part, other, height, pen), default=None)
        if host is None or _reluctance(part, host, height, pen) > 1:
            alone.append(part)
            continue
        next(group for group in (digits, loose, alone) if host in group).remove(host)
        joined = Strokes.union([host, part])
        (digits if joined.height >= 0.75 * height else loose).append(joined)

    small = [part for part in alone if _is_small_digit(part, height)]
    slashes = [digit for digit in digits if _is_slash(digit, digits, pen)]
    signs = slashes + [part for part in alone if part not in small and _is_sign(part, digits, height, pen)]
    digits = [digit for digit in digits if digit not in slashes] + small
    return sorted(digits, key=lambda digit: digit.x.mean()), sorted(signs, key=lambda sign: sign.box)


def _depth(part: Strokes, height: float) -> float:
    """-0.5 at the top of the line, 0.5 at its foot."""
    return (part.box[1] + part.height / 2 - part.line_middle) / height


def _reluctance(part: Strokes, host: Strokes, height: float, pen: float) -> float:
    """The gap between them, as a share of the widest that a pen leaves inside a digit at such a place."""
    beside = part.overlap(host, 1) > 0.5 * min(part.height, host.height)
    under_or_over = part.overlap(host) >= 0.5 * min(part.width, host.width)
    if part.size < max(2 * pen, 0.15 * height):
        reach = 0.04 if _depth(part, height) > 0.25 else 0.08
    elif part.height > 0.5 * height and beside:
        return np.inf  # It may be a small digit. The model reads it both ways.
    elif under_or_over:
        reach = 0.3
    elif _depth(part, height) < -0.17:  # The bar of a 5 follows its body; the flag of a 1 comes before.
        reach = 0.35 if part.x.mean() > host.x.mean() and part.width > part.height else 0.14
    else:
        reach = 0.06
    return part.distance(host) / (reach * height)


def _is_small_digit(part: Strokes, height: float) -> bool:
    no_comma = abs(_depth(part, height)) < 0.3 or part.width > 0.5 * height
    return part.height > (0.36 if no_comma else 0.6) * height


def _is_sign(part: Strokes, digits: list[Strokes], height: float, pen: float) -> bool:
    """A point is made with the pen, at the foot of the line or between digits. A speck is fainter, or anywhere."""
    depth = _depth(part, height)
    if len(part.x) < max(0.5 * min(pen, 0.1 * height) ** 2, 3) or (part.size < 0.2 * height and abs(depth) > 0.7):
        return False
    if abs(depth) > 0.4 and min(part.width, part.height) < 0.6 * pen:  # What is left of a printed line.
        return False
    inside = any(part.overlap(digit) >= part.width for digit in digits)
    return part.size >= 0.25 * height or (depth > 0.25 if inside else depth > -0.35)


def _is_slash(mark: Strokes, digits: list[Strokes], pen: float) -> bool:
    """A straight, leaning stroke between digits that is taller than they are. A 1 is not."""
    others = [digit for digit in digits if digit is not mark]
    between = others and min(other.box for other in others) < mark.box < max(other.box for other in others)
    if not between or mark.height < 1.25 * np.median([min(other.size, 1.3 * other.height) for other in others]):
        return False
    lean, offset = np.polyfit(mark.y, mark.x, 1)
    return bool(abs(lean) > 0.15 and np.std(mark.x - lean * mark.y - offset) < 0.4 * pen + 0.015 * mark.height)
