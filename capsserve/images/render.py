"""Draw writing as the model expects it: at one size, with full strokes, centred on its weight."""

import cv2
import numpy as np
from numpy.typing import NDArray

from .planes import Array, disc, rescale, stroke_width
from .settings import Preparation

_OVERSAMPLING = 4  # Strokes are widened at this multiple of the final size, for smooth edges.


def render(ink: Array, height: int, width: int, preparation: Preparation) -> NDArray[np.float32]:
    size = min(preparation.digit_size, height, width)
    fine = _to_fine(ink, size * _OVERSAMPLING)
    radius = round((preparation.stroke_width * _OVERSAMPLING - stroke_width(fine)) / 2)
    if radius > 0:
        fine = cv2.dilate(np.pad(fine, radius), disc(radius))
    small = cv2.resize(fine, _scaled(fine, size), interpolation=cv2.INTER_AREA)
    small = (small / max(0.9 * float(small.max()), 1e-3)).clip(0, 1)

    moments = cv2.moments(small)
    mass = max(moments["m00"], 1e-6)
    top = int(np.clip(round(height / 2 - moments["m01"] / mass), 0, height - small.shape[0]))
    left = int(np.clip(round(width / 2 - moments["m10"] / mass), 0, width - small.shape[1]))
    canvas = np.zeros((height, width), np.float32)
    canvas[top : top + small.shape[0], left : left + small.shape[1]] = small
    return canvas


def _to_fine(ink: Array, side: float) -> Array:
    scale = side / max(ink.shape)
    # Averaging would fade a stroke that is thinner than the new pixels, so it is widened to two of them first.
    radius = round((2 / scale - stroke_width(ink)) / 2)
    if radius > 0:
        ink = cv2.dilate(np.pad(ink, radius), disc(radius))
    return rescale(ink, scale).clip(0, 1)


def _scaled(plane: Array, side: float) -> tuple[int, int]:
    scale = side / max(plane.shape)
    return max(1, round(plane.shape[1] * scale)), max(1, round(plane.shape[0] * scale))
