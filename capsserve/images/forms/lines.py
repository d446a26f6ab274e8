"""Measure a printed straight line, even where writing crosses it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..planes import Array

SHORTEST = 14  # Pixels.
MOST_UPRIGHTS = 200  # Walls or ticks on one bar. The bound keeps a mesh or a texture from taking seconds.
_STRETCH = 48  # Pixels. A line's middle is found anew this often, which follows the bend of a lens or of the paper.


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
    inner = np.abs(along - 0.5) < 0.4  # Without the corners, which may be round.

    def measure(points: Array) -> tuple[Line, Array]:
        across = (points + offsets[:, None, None] * normal).astype(np.float32)
        samples = cv2.remap(contrast, across[..., 0], across[..., 1], cv2.INTER_LINEAR)
        profile = _usual(samples[:, inner])
        middle, width, level = _crest(profile)
        near = np.abs(offsets + reach - middle) < width / 2 + 1.2
        evenness = float((np.abs(samples[near] - profile[near, None]).max(axis=0) < 0.3 * level).mean())
        return Line(points + (middle - reach) * normal, width, level, evenness), samples

    line, samples = measure(points)
    if line.evenness < 0.85:
        stretches = max(2, round(length / _STRETCH))
        middles = [_crest(_usual(part))[0] - reach for part in np.array_split(samples[:, inner], stretches, axis=1)]
        bend = np.polyfit(0.1 + 0.8 * (np.arange(stretches) + 0.5) / stretches, middles, min(1 + stretches // 5, 4))
        bent, _ = measure(points + np.polyval(bend, along)[:, None] * normal)
        line = bent if bent.evenness > line.evenness + 0.05 else line
    if line.level < 0.02 or line.width > reach + 1:
        return None
    # Sampling between two pixels flattens a thin line, so its height is taken from the pixels themselves.
    beside = (line.points + np.array([-0.45, 0.45])[:, None, None] * normal).astype(np.float32)
    crests = cv2.remap(contrast, beside[..., 0], beside[..., 1], cv2.INTER_NEAREST).max(axis=0)
    level = max(line.level, float(np.quantile(crests, 0.35)))
    return replace(line, level=level, width=line.width * line.level / level)


def sweep(contrast: Array, line: Line, offsets: Array, lean: float = 0.0) -> Array:
    """The contrast at these distances below each point of a level line, or beside an upright one: [offsets, points]."""
    along = line.span / line.length
    across = (line.points + offsets[:, None, None] * (along[::-1] * (-1, 1) + lean * along)).astype(np.float32)
    return cv2.remap(contrast, across[..., 0], across[..., 1], cv2.INTER_LINEAR)


def is_unbroken(contrast: Array, line: Line) -> bool:
    return bool((sweep(contrast, line, np.arange(-1, 2)).max(axis=0) > 0.45 * line.level).mean() > 0.97)


def _usual(samples: Array) -> Array:
    """The cross-section that most of the samples have at least, which leaves the writing out."""
    rank = samples.shape[1] // 4
    return np.partition(samples, rank, axis=1)[:, rank]


def _crest(profile: Array) -> tuple[float, float, float]:
    """The middle, width and height of the ridge nearest to the centre of a cross-section."""
    positions = np.arange(len(profile))
    peak = int(np.argmax(profile / (1 + (np.abs(positions - len(profile) // 2) / 3) ** 2)))
    # It ends where it has fallen low, or in the valley before the wall of the next box.
    before, after = np.roll(profile, 1), np.roll(profile, -1)
    valleys = (profile <= before) & (profile < after) & (profile < 0.8 * profile[peak])
    low = np.flatnonzero(valleys | (profile <= 0.3 * profile[peak]))
    ridge = slice(int(low[low < peak].max(initial=0)), int(low[low > peak].min(initial=len(profile))) + 1)
    values = profile[ridge] + 1e-6
    return float(values @ positions[ridge] / values.sum()), float(values.sum() / values.max()), float(values.max())
