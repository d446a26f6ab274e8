"""Find the level lines that every box, comb and underline starts from."""

import cv2
import numpy as np

from ..planes import Array, runs
from .lines import SHORTEST, Line, measure_line

_STEEPEST = 0.27  # The slope of a page that is turned by 15 degrees.
_MOST_BARS = 12


def find_bars(contrast: Array, shape: Array, origin: tuple[int, int]) -> list[Line]:
    """The straight, level lines that run through most of a connected shape."""
    rows, columns = np.nonzero(shape)
    width = shape.shape[1]
    # Only upper edges vote, so that a fat stroke counts for no more than a thin line.
    edge_rows, edge_columns = np.nonzero(shape & ~np.pad(shape, ((1, 0), (0, 0)))[:-1])
    stride = len(edge_rows) // 1500 + 1
    slope = best_slope(edge_columns[::stride], edge_rows[::stride])
    lift = max(0.0, slope * width)
    levelled = np.zeros((int(shape.shape[0] + abs(slope) * width) + 2, width), np.uint8)
    levelled[np.rint(rows - slope * columns + lift).astype(int), columns] = 1
    slack = 1 + width // 300
    loose = cv2.dilate(levelled, np.ones((2 * slack + 1, 1), np.uint8))

    bars = []
    for first, last in runs(loose.mean(axis=1) > 0.55)[:_MOST_BARS]:
        cover = levelled[first:last].sum(axis=1)
        middle = first + float(np.flatnonzero(cover >= 0.95 * cover.max()).mean())
        # Boxes that stand close, or that writing joins, get one bar across their gaps.
        if long := [run for run in runs(loose[round(middle)] > 0) if run[1] - run[0] >= SHORTEST]:
            ends = np.array([(x, middle - lift + slope * x) for x in (long[0][0], long[-1][1] - 1)]) + origin
            bar = measure_line(contrast, ends[0], ends[1], min(last - first, 12) + slack + 1)
            if bar and bar.evenness > 0.2 and bar.width < 0.15 * bar.length:
                bars.append(bar)
    return bars


def best_slope(x: Array, y: Array) -> float:
    """The slope along which the points line up best, searched coarsely and then finely."""
    best, reach, extent = 0.0, _STEEPEST, float(np.ptp(x)) + 1
    while reach * extent > 1:
        slopes = best + np.linspace(-reach, reach, 13)
        heights = (y - slopes[:, None] * x) / max(1.0, reach * extent / 12)
        bins = (heights - heights.min()).astype(int)
        size = int(bins.max()) + 1
        counts = np.bincount((bins + size * np.arange(13)[:, None]).ravel(), minlength=13 * size).reshape(13, size)
        sharpness = (counts.astype(float) ** 3).sum(axis=1) * (1 - 0.01 * np.abs(slopes))
        best, reach = float(slopes[np.argmax(sharpness)]), reach / 4
    return best
