"""Take printed lines out from under the writing."""

import cv2
import numpy as np

from ..planes import Array, disc
from .lines import Line

_SUBPIXEL_BITS = 4
_SQUARE = np.ones((3, 3), np.uint8)
_DOWN_AND_UP = np.array([[[1], [1], [0]], [[0], [1], [1]]], np.uint8)
_ONE_SIDED = 0.6  # The strength that is given back to ink that meets a line from one side only.


def erase_lines(contrast: Array, lines: list[Line], faintest: float) -> Array:
    """Without the lines, and without what they leave behind: corners, ragged edges and the ripples of JPEG."""
    contrast = _lifted(contrast, lines)
    threshold = max(faintest, 0.06 * max(line.level for line in lines))
    zone = np.zeros(contrast.shape, np.uint8)
    for line in lines:
        reach = line.width / 2 + 2.5 + (0.03 * line.length if line.upright else 0)
        cv2.polylines(zone, [line.points.round().astype(np.int32)], False, (1,), round(2 * reach))
    inked = contrast > threshold
    count, labels = cv2.connectedComponents(inked.view(np.uint8), connectivity=8)
    outside = np.bincount(labels[inked & (zone == 0)], minlength=count)
    written = outside > 0.15 * np.bincount(labels.ravel(), minlength=count)
    swept: Array = contrast * cv2.dilate(written[labels.astype(np.intp)].view(np.uint8), disc(2))
    return swept


def _lifted(contrast: Array, lines: list[Line]) -> Array:
    # Level and upright lines are drawn apart and added, as they are darker where they cross.
    drawn = np.zeros((2, *contrast.shape), np.float32)
    for line in sorted(lines, key=lambda line: line.level):
        corners = np.concatenate([line.points[::12], line.points[-1:]]) * 2**_SUBPIXEL_BITS
        thickness = max(1, round(line.width))
        path = [corners.round().astype(np.int32)]
        cv2.polylines(drawn[int(line.upright)], path, False, (line.level,), thickness, shift=_SUBPIXEL_BITS)
    fringed = [np.maximum(plane, 0.6 * cv2.dilate(plane, _SQUARE)) for plane in drawn]
    expected = sum(np.maximum(plane, 0.35 * cv2.dilate(plane, _SQUARE)) for plane in fringed)

    # Writing shows as ink that the line does not explain. From there it is grown back across the line.
    nearby_level = cv2.dilate(drawn.max(axis=0), _SQUARE, iterations=2)
    written = contrast * ((expected == 0) | (contrast - 1.15 * expected > 0.25 * nearby_level))
    steps = round(float(np.median([line.width for line in lines])) / 2) + 3
    for plane, directions in zip(drawn, (_DOWN_AND_UP, _DOWN_AND_UP.transpose(0, 2, 1)), strict=True):
        allowed = contrast * (cv2.dilate(plane, _SQUARE, iterations=2) > 0)
        one, other = (_grown(written, allowed, step, steps) for step in directions)
        # Ink on one side only may end at the line, and would grow a foot at full strength.
        written = _ONE_SIDED * np.maximum(one, other) + (1 - _ONE_SIDED) * np.minimum(one, other)
    erased: Array = written
    return erased


def _grown(ink: Array, allowed: Array, step: Array, steps: int) -> Array:
    for _ in range(steps):
        ink = np.maximum(ink, np.minimum(cv2.dilate(ink, step), allowed))
    return ink
