"""Carry a box back to the user's picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from .planes import Array, Box


def mapped_corners(box: Sequence[float], homography: Array) -> Array:
    """Clockwise from the top left."""
    x, y, width, height = box
    corners = np.array([[(x, y), (x + width, y), (x + width, y + height), (x, y + height)]], float)
    mapped: Array = cv2.perspectiveTransform(corners, homography)[0]
    return mapped


def box_around(points: Array, size: tuple[int, int]) -> Box:
    """The points' box in whole pixels, at least one, within a picture of this width and height."""
    (xs, ys), (width, height) = points.T.tolist(), size
    left, top = min(max(0, round(min(xs))), width - 1), min(max(0, round(min(ys))), height - 1)
    return left, top, max(1, min(round(max(xs)), width) - left), max(1, min(round(max(ys)), height) - top)
