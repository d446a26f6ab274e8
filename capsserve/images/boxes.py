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


def place(box: Box, size: tuple[int, int], region: Box) -> Box:
    """A box on pixels of this width and height, in the picture of which they show `region`."""
    x, y, width, height = box
    across, down = region[2] / size[0], region[3] / size[1]
    left, top = int(x * across), int(y * down)
    right, bottom = max(left + 1, round((x + width) * across)), max(top + 1, round((y + height) * down))
    return region[0] + left, region[1] + top, right - left, bottom - top
