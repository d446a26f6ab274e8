"""Recognise input that is already laid out as MNIST or MultiMNIST is. Resampling it would only cost accuracy."""

import cv2

from .planes import Array, Box

# Side of the picture to the least and greatest extent of its ink, and how far off centre its weight may lie.
_LAYOUTS = {28: (14, 20, 1.5), 36: (14, 32, 6.5)}


def has_mnist_size(size: tuple[int, int], height: int, width: int) -> bool:
    return size[0] == size[1] and size[0] in _LAYOUTS and size[0] <= min(height, width)


def as_mnist(grey: Array) -> tuple[Array, Box] | None:
    """The picture as light ink on pure black, with the ink's box; None if it must be cropped."""
    side = len(grey)
    if cv2.countNonZero(grey) > grey.size // 2:
        grey = 255 - grey
    smallest, largest, leeway = _LAYOUTS[side]
    x, y, width, height = cv2.boundingRect(grey)
    if not smallest <= max(width, height) <= largest or grey.max() < 230:
        return None
    moments = cv2.moments(grey)
    off_centre = max(abs(moments[axis] / moments["m00"] - side / 2) for axis in ("m10", "m01"))
    return (grey, (x, y, width, height)) if off_centre <= leeway else None
