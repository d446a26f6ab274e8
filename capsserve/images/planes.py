"""Small operations on pictures that several steps share."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # OpenCV's results carry no element type.
Box = tuple[int, int, int, int]  # x, y, width, height.


def rescale(pixels: Array, scale: float) -> Array:
    height, width = pixels.shape[:2]
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def resized(pixels: Array, size: tuple[int, int]) -> Array:
    """Halving has a fast path in OpenCV, and a last step of less than that misses no pixel even when it is linear."""
    if size[0] > pixels.shape[1]:
        return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
    while pixels.shape[1] >= 2 * size[0] and len(pixels) >= 2 * size[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, len(pixels) // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


def warp(pixels: Array, to_source: Array, size: tuple[int, int]) -> Array:
    """Resample to `size` pixels, each taken from where the 2x3 matrix says."""
    centred = to_source.copy()
    centred[:, 2] += centred[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from the centres of pixels.
    return cv2.warpAffine(pixels, centred, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def grey_of(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def bounds(mask: Array) -> Box:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return x, y, width, height


def box_around(points: Array, size: tuple[int, int]) -> Box:
    """The points' box in whole pixels, at least one, within a picture of this width and height."""
    (xs, ys), (width, height) = points.T.tolist(), size
    left, top = min(max(0, round(min(xs))), width - 1), min(max(0, round(min(ys))), height - 1)
    return left, top, max(1, min(round(max(xs)), width) - left), max(1, min(round(max(ys)), height) - top)


def place(box: Box, size: tuple[int, int], region: Box) -> Box:
    """A box on pixels of this width and height, in the picture of which they show `region`."""
    x, y, width, height = box
    across, down = region[2] / size[0], region[3] / size[1]
    left, top = int(x * across), int(y * down)
    right, bottom = max(left + 1, round((x + width) * across)), max(top + 1, round((y + height) * down))
    return region[0] + left, region[1] + top, right - left, bottom - top
