"""Real images to calibrate an export on and to check it with."""

from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from capsserve.bundle.manifest import Manifest
from capsserve.errors import UsageError
from capsserve.evaluation.mnist_sample import digit_sheet
from capsserve.images.crops import Line, cut_line
from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError
from capsserve.images.planes import Array, resized
from capsserve.images.search import find_line
from capsserve.images.settings import TILE, Limits
from capsserve.images.symbol_inputs import symbol_input
from capsserve.images.tiles import filled, finder_planes
from capsserve.model import find_writing
from capsserve.reading.windows import cut_windows
from capsserve.tensors import Floats

Pixels = NDArray[np.uint8]

_CALIBRATION_DIGITS = 256
_MAX_USER_PICTURES = 512
_MAX_SHIFT = 4


def reference_size(manifest: Manifest) -> int:
    """How many images of the check sample a bundle keeps. Those of lines and tiles are large."""
    return 16 if manifest.reads_symbols else 4


def calibration_sample(manifest: Manifest, folder: Path | None) -> Floats:
    if folder is None:
        return to_floats(_arrange(digit_sheet()[:_CALIBRATION_DIGITS], manifest)[0])
    return _read_pictures(folder, manifest)


def check_sample(manifest: Manifest, size: int) -> tuple[Pixels, list[int]]:
    """A blank image, then other digits than those calibrated on; and how many digits each image holds."""
    images, counts = _arrange(digit_sheet()[_CALIBRATION_DIGITS:][: size - 1], manifest)
    blank = np.full_like(images[:1], 128 if manifest.preparation.method == "tiles" else 0)
    return np.concatenate([blank, images]), [0, *counts]


def model_inputs(path: Path, manifest: Manifest) -> Floats:
    """What the model is shown of a picture: no images if it is unreadable or holds nothing to show."""
    finder = partial(find_writing, precision="fp32")  # An export must not depend on the processor that made it.
    if manifest.reads_symbols:
        return symbol_input(path, manifest.input_size, manifest.preparation, finder).inputs
    with suppress(PictureError):
        decoded = Decoded(path, Limits())
        if not manifest.reads_lines:
            return _one_tile(decoded.view(2 * TILE, grey=True))
        for found in find_line(decoded, finder).lines:
            return cut_windows(cut_line(found.patch.pixels, found.line)[0], manifest.input_size[2])
    return np.empty((0, *manifest.input_size), np.float32)


def to_floats(pixels: Pixels) -> Floats:
    return (pixels / 255).astype(np.float32)


def _read_pictures(folder: Path, manifest: Manifest) -> Floats:
    """A seeded choice of the folder's pictures, prepared as for prediction. Other files are passed over."""
    if not folder.is_dir():
        raise UsageError(f"--calibration {folder} is not a folder")
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    shuffled = (paths[index] for index in np.random.default_rng(0).permutation(len(paths)))
    prepared = (model_inputs(path, manifest) for path in shuffled)
    inputs = list(islice((images for images in prepared if images.any()), _MAX_USER_PICTURES))
    if not inputs:
        raise UsageError(f"--calibration {folder} holds no picture with anything in it that can be read")
    return np.concatenate(inputs)


def _arrange(digits: Pixels, manifest: Manifest) -> tuple[Pixels, list[int]]:
    """Shifted about the model's input, alone or overlapping as the model reads them."""
    if not manifest.reads_symbols:
        return _in_rows(digits, manifest), [1] * len(digits)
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


def _in_rows(digits: Pixels, manifest: Manifest) -> Pixels:
    """Written side by side on grey paper, and shown as a line reader or the finder sees them."""
    random = np.random.default_rng(0)
    images = []
    for index in range(len(digits)):
        row = np.hstack([digits[index - place, :, 4:24] for place in range(random.integers(1, 8))])
        page = 230 - (
            np.pad(row, random.integers(4, 40, (2, 2)) if not manifest.reads_lines else 8) * random.uniform(0.3, 0.9)
        )
        grey = (page + random.normal(0, 2, page.shape)).clip(0, 255).astype(np.uint8)
        if manifest.reads_lines:
            line = Line(grey.shape[1] / 2, len(grey) / 2, row.shape[1], 20)
            images.append(cut_windows(cut_line(grey, line)[0], manifest.input_size[2])[0])
        else:
            images.append(_one_tile(grey)[0])
    return np.asarray(np.rint(np.array(images) * 255), np.uint8)


def _one_tile(grey: Array) -> Floats:
    height, width = (max(1, round(side * TILE / max(grey.shape))) for side in grey.shape)
    return filled(finder_planes(resized(grey, (width, height)))[None])
