"""The first 512 MNIST training digits, which the package carries for checks and for rehearsal."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

_ASSETS = Path(__file__).with_name("assets")
NOTICE = _ASSETS / "NOTICE"


def digit_sheet() -> NDArray[np.uint8]:
    """The digits as light ink on black, [512, 28, 28]."""
    content = np.fromfile(_ASSETS / "mnist-sample.png", np.uint8)
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE), np.uint8).reshape(-1, 28, 28)


def digit_labels() -> NDArray[np.int64]:
    return np.array([int(label) for row in (_ASSETS / "mnist-sample.txt").read_text().split() for label in row])
