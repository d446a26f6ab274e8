"""Draw clean ink as MNIST does: at one size, with full strokes, centred on its weight."""

import cv2
import numpy as np
from numpy.typing import NDArray

from .planes import Array, rescale
from .settings import Preparation

_OVERSAMPLING = 4  # Strokes are widened at this multiple of the final size, for smooth edges.


def render(ink: Array, height: int, width: int, preparation: Preparation) -> NDArray[np.float32]:
    size = min(preparation.digit_size, height, width)
    fine = rescale(ink, size * _OVERSAMPLING / max(ink.shape)).clip(0, 1)
    fine = _widened(fine, preparation.stroke_width * _OVERSAMPLING)
    small = rescale(fine, size / max(fine.shape))
    small = (small / max(0.9 * float(small.max()), 1e-3)).clip(0, 1)

    moments = cv2.moments(small)
    mass = max(moments["m00"], 1e-6)
    top = int(np.clip(round(height / 2 - moments["m01"] / mass), 0, height - small.shape[0]))
    left = int(np.clip(round(width / 2 - moments["m10"] / mass), 0, width - small.shape[1]))
    canvas = np.zeros((height, width), np.float32)
    canvas[top : top + small.shape[0], left : left + small.shape[1]] = small
    return canvas


def _widened(ink: Array, least: float) -> Array:
    """A stroke's width is twice its area over the length of its outline."""
    padded = np.pad(ink, 1)
    outline = np.hypot(padded[:-1, 1:] - padded[:-1, :-1], padded[1:, :-1] - padded[:-1, :-1]).sum()
    radius = round(least / 2 - float(ink.sum() / max(outline, 1e-6)))
    if radius <= 0:
        return ink
    return cv2.dilate(np.pad(ink, radius), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))
