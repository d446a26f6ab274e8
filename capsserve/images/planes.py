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


def bounds(mask: Array) -> Box:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return x, y, width, height


def window(box: Box) -> tuple[slice, slice]:
    """The rows and columns of a box, which may reach beyond the picture."""
    x, y, width, height = box
    return slice(max(0, y), max(0, y + height)), slice(max(0, x), max(0, x + width))
