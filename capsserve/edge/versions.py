"""The oldest packages that a device may have: those of Ubuntu 22.04, on which JetPack 6 is built."""

import re

import cv2
import numpy
import PIL

from ..errors import BackendError

_OLDEST = {"numpy": (numpy, (1, 21)), "pillow": (PIL, (9, 0)), "opencv-python-headless": (cv2, (4, 5, 4))}


def require_versions() -> None:
    """An older one would fail on each picture, and the picture would be blamed."""
    for package, (module, oldest) in _OLDEST.items():
        if tuple(map(int, re.findall(r"\d+", module.__version__)[:3])) < oldest:
            wanted = ".".join(map(str, oldest))
            raise BackendError(f"{package} {module.__version__} is too old: pip install '{package}>={wanted}'")
