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


def side_of(shape: tuple[int, ...]) -> float:
    """The size that steps scale with: the longer side, but for a strip of writing a multiple of its height."""
    height, width = shape[:2]
    return max(height, min(width, 2.5 * height), width / 40)


def shrink_to(pixels: Array, side: int) -> Array:
    scale = side / side_of(pixels.shape)
    return rescale(pixels, scale) if scale < 1 else pixels


def grey_of(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def rim(plane: Array) -> Array:
    return np.concatenate([plane[0], plane[-1], plane[1:-1, 0], plane[1:-1, -1]])


def disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def largest_outline(mask: Array) -> Array:
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(outlines, key=cv2.contourArea)


def bounds(mask: Array) -> Box:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return x, y, width, height


def runs(flags: Array) -> list[list[int]]:
    """Where each stretch of true values starts and stops."""
    edges: list[list[int]] = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return edges


def stroke_width(ink: Array) -> float:
    """Twice the area over the length of the outline, for ink from 0 to 1."""
    padded = cv2.copyMakeBorder(ink.astype(np.float32), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    across, down = padded[:-1, 1:] - padded[:-1, :-1], padded[1:, :-1] - padded[:-1, :-1]
    return 2 * float(padded.sum()) / max(float(np.sqrt(across * across + down * down).sum()), 1e-6)
