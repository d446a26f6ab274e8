"""Real images to calibrate an export on and to check it with."""

from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from capsserve.errors import UsageError
from capsserve.manifest import Manifest
from capsserve.model import prepare_picture
from capsserve.options import ReadOptions
from capsserve.tensors import Floats

Pixels = NDArray[np.uint8]

REFERENCE_SIZE = 16  # The first images of the check sample are kept in the bundle.

_CALIBRATION_DIGITS = 256
_MAX_USER_PICTURES = 512
_MAX_SHIFT = 4


def digit_sheet() -> Pixels:
    """The first 512 MNIST training digits, [512, 28, 28]; see assets/NOTICE."""
    content = np.frombuffer((files(__package__) / "assets" / "mnist-sample.png").read_bytes(), np.uint8)
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE), np.uint8).reshape(-1, 28, 28)


def calibration_sample(manifest: Manifest, folder: Path | None) -> Floats:
    if folder is None:
        return to_floats(_arrange(digit_sheet()[:_CALIBRATION_DIGITS], manifest)[0])
    return _read_pictures(folder, manifest)


def check_sample(manifest: Manifest, size: int) -> tuple[Pixels, list[int]]:
    """A blank image, then other digits than those calibrated on; and how many digits each image holds."""
    images, counts = _arrange(digit_sheet()[_CALIBRATION_DIGITS:][: size - 1], manifest)
    return np.concatenate([np.zeros_like(images[:1]), images]), [0, *counts]


def to_floats(pixels: Pixels) -> Floats:
    return (pixels / 255).astype(np.float32)


def _read_pictures(folder: Path, manifest: Manifest) -> Floats:
    """A seeded choice of the folder's pictures, prepared as for prediction. Other files are passed over."""
    if not folder.is_dir():
        raise UsageError(f"--calibration {folder} is not a folder")
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    shuffled = (paths[index] for index in np.random.default_rng(0).permutation(len(paths)))
    prepared = (prepare_picture(path, manifest, ReadOptions()) for path in shuffled)
    inputs = list(islice((picture.inputs for picture in prepared if picture.inputs.any()), _MAX_USER_PICTURES))
    if not inputs:
        raise UsageError(f"--calibration {folder} holds no picture with anything in it that can be read")
    return np.concatenate(inputs)


def _arrange(digits: Pixels, manifest: Manifest) -> tuple[Pixels, list[int]]:
    """Shifted about the model's input, alone or overlapping as the model reads them."""
    channels, height, width = manifest.input_size
    rows, columns = max(height, 28), max(width, 28)
    random = np.random.default_rng(0)
    counts: list[int] = list(islice(cycle(filter(None, manifest.digit_counts)), len(digits)))
    images = np.zeros((len(digits), rows, columns), np.int32)
    for index, image in enumerate(images):
        for layer in range(counts[index]):
            top, left = (
                np.clip((room - 28) // 2 + random.integers(-_MAX_SHIFT, _MAX_SHIFT + 1), 0, room - 28)
                for room in (rows, columns)
            )
            image[top : top + 28, left : left + 28] += digits[index - layer]
    fitted = [
        cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        for image in images.clip(0, 255).astype(np.uint8)
    ]
    return np.repeat(np.array(fitted, np.uint8)[:, None], channels, axis=1), counts
