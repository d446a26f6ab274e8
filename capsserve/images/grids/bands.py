"""Rows and columns that no rule parts, from where the writing stands on a straightened table."""

from itertools import pairwise

import numpy as np

from ..planes import Array
from .pieces import Pieces

_STEPS = 8  # To a digit's height.
_ROW_SPREAD = 0.28  # How far a number strays from its row's middle, in digit heights.
_WORDS_SAY = 0.4  # In where a row is, against a number's.
_NEAREST_ROW = 0.68  # Of the usual pitch. What is nearer to a row than that belongs to it, as a correction does.
_VALLEY = 0.2  # Two columns stay two if no more than this share of their numbers reach across the gap.


def row_middles(pieces: Pieces, height: float) -> tuple[Array, Array]:
    """From the top, and how many numbers stand at each."""
    ys, step = pieces.centres[:, 1], height / _STEPS
    start = ys.min() - 2 * height
    says = np.bincount(((ys - start) / step).astype(int), np.where(pieces.is_number, 1, _WORDS_SAY))
    bell = np.exp(-((np.arange(-_STEPS, _STEPS + 1) / (_STEPS * _ROW_SPREAD)) ** 2) / 2)
    density = np.convolve(np.pad(says, (0, 2 * _STEPS)), bell, "same")
    peaks = np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1
    strong = peaks[density[peaks] > 0.4 * np.percentile(density[peaks], 80)]
    nearest = max(0.8 * _STEPS, _NEAREST_ROW * pitch_of(strong)) if len(strong) > 2 else 0.8 * _STEPS
    kept: list[int] = []
    for peak in peaks[np.argsort(-density[peaks])].tolist():
        if all(abs(peak - other) >= nearest for other in kept):
            kept.append(peak)
    middles = start + (np.sort(kept) + 0.5) * step
    rows = np.searchsorted((middles[1:] + middles[:-1]) / 2, ys[pieces.is_number])
    return middles, np.bincount(rows, minlength=len(middles))


def pitch_of(middles: Array) -> float:
    """The usual step between two or more of them, though some may be missing."""
    steps = np.diff(middles)
    return float(np.median(steps[steps < 1.5 * np.percentile(steps, 20, method="lower")]))


def row_borders(middles: Array) -> list[float]:
    """Bare paper between two rows is no row."""
    return list((middles[1:] + middles[:-1]) / 2)


def column_spans(pieces: Pieces, height: float) -> list[tuple[float, float]]:
    """The left and the right of each stack of pieces."""
    if not len(pieces.lengths):
        return []
    step, xs = height / _STEPS, pieces.centres[:, 0]
    start = (xs - pieces.lengths / 2).min() - step
    lefts, rights = (((xs + side * pieces.lengths / 2 - start) / step).astype(int) for side in (-1, 1))
    size = rights.max() + 3
    depth = np.cumsum(np.bincount(lefts, minlength=size) - np.bincount(rights + 1, minlength=size))
    spans = []
    for left, right in np.flatnonzero(np.diff(depth > 0, prepend=False)).reshape(-1, 2).tolist():
        cuts = [left, *(left + cut for cut in _valleys(depth[left:right])), right]
        spans += [(start + one * step, start + other * step) for one, other in pairwise(cuts)]
    return spans


def _valleys(depth: Array) -> list[int]:
    sides = np.minimum(np.maximum.accumulate(depth), np.maximum.accumulate(depth[::-1])[::-1])
    runs = np.flatnonzero(np.diff(depth <= _VALLEY * sides, prepend=False)).reshape(-1, 2)
    return list(runs.sum(axis=1) // 2)
