"""Lines to write on, solid or dotted."""

from dataclasses import replace

import cv2
import numpy as np

from ..planes import Array, stroke_width
from .bars import best_slope
from .erasing import erase_lines
from .lines import Line

_FEWEST_DOTS = 7


def find_underlines(contrast: Array, frames: list[Line], lone: list[Line], threshold: float) -> list[Line]:
    """The bars that are not strokes of a digit: they are too long for it, or lie under it and reach past it."""
    if not lone:
        return []
    rest = erase_lines(contrast, frames + lone, threshold)
    gap = np.ones((2 * round(max(bar.width for bar in lone)) + 5, 1), np.uint8)
    rejoined = cv2.morphologyEx((rest > threshold).view(np.uint8), cv2.MORPH_CLOSE, gap, borderValue=(0,))
    marks = cv2.connectedComponentsWithStats(rejoined, connectivity=8)[2][1:]
    left, top, width, height = marks[marks[:, 3] > 0.4 * marks[:, 3].max(initial=0), :4].T
    if not len(height):
        return lone
    level = float(np.quantile(rest[rest > threshold], 0.85))
    pen = replace(lone[0], width=stroke_width((rest / level).clip(0, 1)), level=level)

    def is_underline(bar: Line) -> bool:
        start, stop = bar.points[[0, -1], 0]
        below = np.interp(left + width / 2, *bar.points.T) - top
        over = (left < stop) & (left + width > start) & (below > -0.5 * height) & (below < 1.7 * height)
        if not over.any():
            return bool(bar.length > 1.4 * height.max())
        size = max(height[over].max(), 0.8 * height.max())
        overhang = min(left[over].min() - start, stop - (left + width)[over].max()) / size
        length = bar.length / size
        on_top = (np.abs(below[over]) < bar.width + 0.15 * height[over]).all()
        if on_top and overhang < 0.3 and length < 1.1 * over.sum() and bar.is_printed_like(pen, 1.6):
            return False  # The bars of 7s or 5s that run into each other.
        if length > (1.3 if over.sum() > 1 else 2.4):
            return True
        if (below[over] < 0.8 * height[over]).any():
            return bool(length > 1.7)
        if (below[over] > height[over] + bar.width + 2).all():
            return bool(length > 0.5 and overhang > -0.1)
        # One digit stands on it, so it may be the base of a 2, above all if the same pen could have drawn it.
        if bar.is_printed_like(pen, 1.35):
            return bool(length > 1.4 and overhang > 0.2)
        return bool(length > 1.7 or (length > 0.9 and overhang > 0.1))

    return [bar for bar in lone if is_underline(bar)]


def find_dots(stats: Array, centres: Array) -> list[int]:
    """The labels of small marks that follow each other at even steps along one line."""
    small = 1 + np.flatnonzero(stats[1:, 3] <= max(7, 0.2 * stats[1:, 3].max(initial=0)))
    if not _FEWEST_DOTS <= len(small) <= 2000:
        return []
    x, y = centres[small].T
    heights = y - best_slope(x, y) * x
    on_line = np.abs(heights - np.median(heights)) < 2
    gaps = np.diff(np.sort(x[on_line]))
    even = np.abs(gaps - np.median(gaps)) < 1 + 0.15 * np.median(gaps) if len(gaps) else gaps
    return small[on_line].tolist() if even.sum() >= max(_FEWEST_DOTS - 2, 0.6 * len(gaps)) else []
