"""Printed straight lines: measure one, and take it out from under the writing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from .planes import Array

_STRETCH = 48  # Pixels. A line's middle is found anew this often, which follows the bend of a lens or of the paper.
_SUBPIXEL_BITS = 4
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Line:
    points: Array  # [N, 2] x and y along its middle.
    width: float
    level: float  # Its contrast.
    evenness: float = 1.0  # The share of its length that looks as the rest does. A hand's stroke has little.

    @property
    def span(self) -> Array:
        span: Array = self.points[-1] - self.points[0]
        return span

    @property
    def length(self) -> float:
        return float(np.hypot(*self.span))

    @property
    def upright(self) -> bool:
        return bool(abs(self.span[1]) > abs(self.span[0]))

    def is_printed_like(self, other: "Line", leeway: float) -> bool:
        ratios = self.level / other.level, self.width / other.width
        return all(1 / leeway < ratio < leeway for ratio in ratios)


def measure_line(contrast: Array, start: Array, end: Array, reach: int) -> Line | None:
    """The line that runs within `reach` of these (x, y) points; None if nothing runs most of the way."""
    length = float(np.hypot(*(end - start)))
    along = np.linspace(0, 1, max(4, round(length)))
    normal = (end - start)[::-1] * (-1, 1) / max(length, 1e-6)
    points = start + along[:, None] * (end - start)
    offsets = np.arange(-reach, reach + 1)

    def measure(points: Array) -> tuple[Line, Array]:
        across = (points + offsets[:, None, None] * normal).astype(np.float32)
        samples = cv2.remap(contrast, across[..., 0], across[..., 1], cv2.INTER_LINEAR)
        profile = _usual(samples)
        middle, width, level = _crest(profile)
        near = np.abs(offsets + reach - middle) < width / 2 + 1.5
        evenness = float((np.abs(samples[near] - profile[near, None]).max(axis=0) < 0.3 * level).mean())
        return Line(points + (middle - reach) * normal, width, level, evenness), samples

    line, samples = measure(points)
    if line.evenness < 0.85:
        stretches = max(2, round(length / _STRETCH))
        middles = [_crest(_usual(part))[0] - reach for part in np.array_split(samples, stretches, axis=1)]
        bend = np.polyfit((np.arange(stretches) + 0.5) / stretches, middles, min(1 + stretches // 5, 4))
        bent, _ = measure(points + np.polyval(bend, along)[:, None] * normal)
        line = bent if bent.evenness > line.evenness + 0.05 else line
    if line.level < 0.02 or line.width > reach + 1:
        return None
    # Sampling between two pixels flattens a thin line, so its height is taken from the pixels themselves.
    beside = (line.points + np.array([-0.45, 0.45])[:, None, None] * normal).astype(np.float32)
    crests = cv2.remap(contrast, beside[..., 0], beside[..., 1], cv2.INTER_NEAREST).max(axis=0)
    level = max(line.level, float(np.quantile(crests, 0.35)))
    return replace(line, level=level, width=line.width * line.level / level)


def erase_lines(contrast: Array, lines: Sequence[Line]) -> Array:
    if not lines:
        return contrast
    # Level and upright lines are drawn apart and added, as they are darker where they cross.
    drawn = np.zeros((2, *contrast.shape), np.float32)
    for line in sorted(lines, key=lambda line: line.level):
        corners = np.concatenate([line.points[:: _STRETCH // 4], line.points[-1:]]) * 2**_SUBPIXEL_BITS
        thickness = max(1, round(line.width))
        path = [corners.round().astype(np.int32)]
        cv2.polylines(drawn[int(line.upright)], path, False, (line.level,), thickness, shift=_SUBPIXEL_BITS)
    fringed = [np.maximum(plane, 0.6 * cv2.dilate(plane, _SQUARE)) for plane in drawn]
    expected = sum(np.maximum(plane, 0.35 * cv2.dilate(plane, _SQUARE)) for plane in fringed)

    # Writing shows as ink that the line does not explain. From there it is grown back across the line.
    nearby_level = cv2.dilate(drawn.max(axis=0), _SQUARE, iterations=2)
    written = contrast * ((expected == 0) | (contrast - 1.15 * expected > 0.25 * nearby_level))
    steps = round(float(np.median([line.width for line in lines])) / 2) + 3
    for plane, step in zip(drawn, (_SQUARE[:, :1], _SQUARE[:1]), strict=True):
        allowed = contrast * (cv2.dilate(plane, _SQUARE, iterations=2) > 0)
        for _ in range(steps):
            written = np.maximum(written, np.minimum(cv2.dilate(written, step), allowed))
    erased: Array = written
    return erased


def _usual(samples: Array) -> Array:
    """The cross-section that most of the samples have at least, which leaves the writing out."""
    rank = samples.shape[1] // 4
    return np.partition(samples, rank, axis=1)[:, rank]


def _crest(profile: Array) -> tuple[float, float, float]:
    """The middle, width and height of the ridge nearest to the centre of a cross-section."""
    positions = np.arange(len(profile))
    peak = int(np.argmax(profile / (1 + (np.abs(positions - len(profile) // 2) / 3) ** 2)))
    low = np.flatnonzero(profile <= 0.3 * profile[peak])
    ridge = slice(int(low[low < peak].max(initial=0)), int(low[low > peak].min(initial=len(profile))) + 1)
    values = profile[ridge] + 1e-6
    return float(values @ positions[ridge] / values.sum()), float(values.sum() / values.max()), float(values.max())
