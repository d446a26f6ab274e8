"""The whole way from a picture to the input of a model for single symbols."""

import os
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from .boxes import box_of, place
from .crops import cut_digit
from .decode import Decoded, Picture
from .found import Found
from .mnist_style import as_mnist, has_mnist_size
from .notices import DOUBTFUL, SEVERAL_DIGITS, Notice, PictureError, unforeseen_errors
from .pixels import grey_of
from .planes import Array, Box, bounds, window
from .render import render
from .search import search
from .settings import Limits, Preparation
from .tiles import Finder

InputSize = tuple[int, int, int]

_INK_ZOOM = 3  # Clean ink is cut out this many times as finely as it is drawn.
_FAINTEST_STROKE = 0.2
_LONGEST_PAIR = 2.2  # In digit heights: anything longer is several digits.


@dataclass(frozen=True)
class Prepared:
    source: str | None
    inputs: NDArray[np.float32]  # [N, C, H, W]. N is 1, or 0 after an error.
    box: Box = (0, 0, 0, 0)  # Of the writing, in the upright picture.
    blank: bool = False  # No writing was found.
    presence: float = 1.0  # The chance that the picture holds any writing.
    warnings: tuple[Notice, ...] = ()
    max_confidence: float = 1.0  # Lower where the picture holds more than the model can read.
    crowded: Found | None = None  # Writing with room for a second character, which a line reader can tell.
    error: Notice | None = None


def prepare(
    picture: Picture,
    input_size: InputSize,
    preparation: Preparation,
    finder: Finder,
    *,
    raw: bool = False,
    limits: Limits = Limits(),  # noqa: B008 - frozen
    source: str | None = None,
) -> Prepared:
    """A picture that cannot be read comes back with an `error` that names it."""
    if source is None and isinstance(picture, str | os.PathLike):
        source = os.fsdecode(picture)
    try:
        with unforeseen_errors():
            decoded = Decoded(picture, limits)
            if raw or preparation.method == "resize":
                pixels = _unscaled(decoded, input_size) if raw else _resized(decoded, input_size)
                prepared = Prepared(None, _centred(pixels, input_size), decoded.region, presence=float(pixels.any()))
            else:
                prepared = _padded(decoded, input_size) or _cropped(decoded, input_size, preparation, finder)
    except PictureError as error:
        return failed(source, error.about(source), input_size)
    return replace(prepared, source=source, warnings=(*decoded.warnings, *prepared.warnings))


def failed(source: str | None, error: Notice, input_size: InputSize) -> Prepared:
    return Prepared(source, np.empty((0, *input_size), np.float32), error=error)


def _padded(decoded: Decoded, input_size: InputSize) -> Prepared | None:
    ready = has_mnist_size(decoded.size, *input_size[1:]) and as_mnist(decoded.view(max(decoded.size), grey=True))
    return Prepared(None, _centred(ready[0], input_size), ready[1]) if ready else None


def _cropped(decoded: Decoded, input_size: InputSize, preparation: Preparation, finder: Finder) -> Prepared:
    _, height, width = input_size
    found, presence = search(decoded, finder)
    if found is None:
        return Prepared(None, np.zeros((1, *input_size), np.float32), decoded.region, True, presence)
    box, crowded = found.ink_box()
    if preparation.method == "crop":
        image, _ = cut_digit(found.patch.pixels, box, (width, height), preparation.digit_size)
    else:
        ink = found.clean(*cut_digit(found.patch.pixels, box, (32, 32), 26, _INK_ZOOM))
        ink = ink[window(bounds(ink >= _FAINTEST_STROKE * ink.max()))]
        image = render(ink / max(ink.max(), 1e-3), height, width, preparation)
    where = place(box_of(found.patch.outward(box), decoded.size), decoded.size, decoded.region)
    prepared = Prepared(None, np.full((1, *input_size), image), where, presence=presence)
    if found.rival > 0.5 or box.length > _LONGEST_PAIR * max(box.height, found.line.height):
        return replace(prepared, warnings=(SEVERAL_DIGITS,), max_confidence=DOUBTFUL)
    return replace(prepared, crowded=found) if crowded else prepared


def _unscaled(decoded: Decoded, input_size: InputSize) -> Array:
    (_, height, width), (columns, rows) = input_size, decoded.size
    if columns > width or rows > height:
        size = f"is {columns}x{rows} pixels, larger than the model's {width}x{height} input"
        raise PictureError("too_large_for_raw", f"{size}: raw pictures are never rescaled, so leave raw off")
    return decoded.view(max(decoded.size))


def _resized(decoded: Decoded, input_size: InputSize) -> Array:
    _, height, width = input_size
    return cv2.resize(decoded.view(4 * max(height, width)), (width, height), interpolation=cv2.INTER_AREA)


def _centred(pixels: Array, input_size: InputSize) -> NDArray[np.float32]:
    """8-bit pixels in the middle of a black batch of one."""
    channels, height, width = input_size
    planes = pixels.transpose(2, 0, 1) if pixels.ndim == 3 and channels == 3 else grey_of(pixels)
    rows, columns = pixels.shape[:2]
    top, left = (height - rows) // 2, (width - columns) // 2
    inputs = np.zeros((1, *input_size), np.float32)
    inputs[0, :, top : top + rows, left : left + columns] = planes / np.float32(255)
    return inputs
