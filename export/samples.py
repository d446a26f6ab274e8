"""Real images to calibrate an export on and to check it with."""

from importlib.resources import files
from itertools import islice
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

SAMPLE_SIZE = 256
_MAX_USER_PICTURES = 512
_MAX_SHIFT = 4


def digit_sheet() -> Pixels:
    """The first 512 MNIST training digits, [512, 28, 28]; see assets/NOTICE."""
    content = np.frombuffer((files(__package__) / "assets" / "mnist-sample.png").read_bytes(), np.uint8)
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE), np.uint8).reshape(-1, 28, 28)


def calibration_sample(manifest: Manifest) -> Floats:
    return to_floats(_arrange(digit_sheet()[:SAMPLE_SIZE], manifest))


def check_sample(manifest: Manifest) -> Floats:
    """Other digits than those calibrated on."""
    return to_floats(_arrange(digit_sheet()[SAMPLE_SIZE:], manifest))


def reference_pixels(manifest: Manifest) -> Pixels:
    """Fourteen digits, then a saturated image and a blank one."""
    extremes = np.stack([np.full(manifest.input_size, level, np.uint8) for level in (255, 0)])
    return np.concatenate([_arrange(digit_sheet()[SAMPLE_SIZE:][:14], manifest), extremes])


def read_pictures(folder: Path, manifest: Manifest) -> Floats:
    """A seeded choice of the folder's pictures, prepared as for prediction. Files that are no pictures are passed over."""
    if not folder.is_dir():
        raise UsageError(f"--calibration {folder} is not a folder")
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    shuffled = (paths[index] for index in np.random.default_rng(0).permutation(len(paths)))
    prepared = (prepare_picture(path, manifest, ReadOptions()) for path in shuffled)
    inputs = list(islice((picture.inputs for picture in prepared if len(picture.inputs)), _MAX_USER_PICTURES))
    if not inputs:
        raise UsageError(f"--calibration {folder} holds no picture that can be read")
    return np.concatenate(inputs)


def to_floats(pixels: Pixels) -> Floats:
    return (pixels / 255).astype(np.float32)


def _arrange(digits: Pixels, manifest: Manifest) -> Pixels:
    """Shifted about the model's input, alone or overlapping as the model reads them."""
    channels, height, width = manifest.input_size
    rows, columns = max(height, 28), max(width, 28)
    random = np.random.default_rng(0)
    counts = [count for count in manifest.digit_counts if count]
    images = np.zeros((len(digits), rows, columns), np.int32)
    for index, image in enumerate(images):
        for layer in range(counts[index % len(counts)]):
            top, left = (
                np.clip((room - 28) // 2 + random.integers(-_MAX_SHIFT, _MAX_SHIFT + 1), 0, room - 28)
                for room in (rows, columns)
            )
            image[top : top + 28, left : left + 28] += digits[index - layer]
    fitted = [
        cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        for image in images.clip(0, 255).astype(np.uint8)
    ]
    return np.repeat(np.array(fitted, np.uint8)[:, None], channels, axis=1)
