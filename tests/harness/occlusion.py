"""Hide a part of each digit."""

import numpy as np
from numpy.typing import NDArray

_SIDE, _BORDER = 28, 4  # MNIST's ink lies inside this border.


def hidden(digits: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    """A black square of this side over each digit, anywhere inside the border."""
    corners = np.random.RandomState(0).randint(_BORDER, _SIDE - _BORDER - side + 1, (len(digits), 2))
    covered = digits.copy()
    for image, (top, left) in zip(covered, corners, strict=True):
        image[top : top + side, left : left + side] = 0
    return covered
