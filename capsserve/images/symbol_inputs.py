"""The input of a model for single symbols: a picture as it is, or the writing that was found in it."""

import os
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from .crops import Line, cut_digit
from .decode import Decoded, Picture
from .found import FoundLine
from .marks import is_thumbnail, or_any_mark
from .mnist_style import as_mnist, has_mnist_size
from .notices import SEVERAL_DIGITS, Notice, PictureError, unforeseen_errors
from .pixels import grey_of
from .planes import Array, Box, bounds, window
from .render import render
from .search import Search, find_line
from .settings import Limits, Preparation
from .tiles import Finder

InputSize = tuple[int, int, int]

LONGEST_PAIR = 2.2  # In digit heights: anything longer is several digits.
_INK_ZOOM = 3  # Clean ink is cut out this many times as finely as it is drawn.
_FAINTEST_STROKE = 0.2


@dataclass(frozen=True)
class SymbolInput:
    inputs: NDArray[np.float32]  # [N, C, H, W]. N is 1, or 0 after an error.
    blank: bool = False  # No writing was found.
    warnings: tuple[Notice, ...] = ()
    error: Notice | None = None


def symbol_input(
    picture: Picture,
    input_size: InputSize,
    preparation: Preparation,
    finder: Finder,
    limits: Limits | None = None,
    any_mark: bool = False,
) -> SymbolInput:
    """For a caller that runs the model itself. A picture that cannot be read comes back with an `error`."""
    try:
        with unforeseen_errors():
            decoded = Decoded(picture, limits or Limits())
            if ready := as_it_is(decoded, input_size, preparation):
                return SymbolInput(ready[0][None], warnings=tuple(decoded.warnings))
            search = find_line(decoded, finder)
            search = or_any_mark(search, decoded) if any_mark or is_thumbnail(decoded) else search
            if not search.lines:
                return SymbolInput(np.zeros((1, *input_size), np.float32), True, tuple(decoded.warnings))
            image, _ = cut_symbol(search.lines[0], input_size, preparation)
            return SymbolInput(image[None], warnings=(*decoded.warnings, *[SEVERAL_DIGITS] * _holds_more(search)))
    except PictureError as error:
        name = os.fsdecode(picture) if isinstance(picture, str | os.PathLike) else None
        return SymbolInput(np.empty((0, *input_size), np.float32), error=error.about(name))


def as_it_is(
    decoded: Decoded, input_size: InputSize, preparation: Preparation, raw: bool = False
) -> tuple[NDArray[np.float32], Box] | None:
    """The input, [C, H, W], and what it shows of the picture; None if the writing has to be found first."""
    if raw or preparation.method == "resize":
        pixels = _unscaled(decoded, input_size) if raw else _resized(decoded, input_size)
        return _centred(pixels, input_size), decoded.region
    ready = has_mnist_size(decoded.size, *input_size[1:]) and as_mnist(decoded.view(max(decoded.size), grey=True))
    return (_centred(ready[0], input_size), ready[1]) if ready else None


def cut_symbol(found: FoundLine, input_size: InputSize, preparation: Preparation) -> tuple[NDArray[np.float32], Line]:
    """The input, [C, H, W], and the box of the writing in its patch."""
    (_, height, width), box = input_size, found.ink_box()
    if preparation.method == "crop":
        image, _ = cut_digit(found.patch.pixels, box, (width, height), preparation.digit_size)
    else:
        ink = found.clean(*cut_digit(found.patch.pixels, box, (32, 32), 26, _INK_ZOOM))
        ink = ink[window(bounds(ink >= _FAINTEST_STROKE * ink.max()))]
        image = render(ink / max(ink.max(), 1e-3), height, width, preparation)
    return np.full(input_size, image, np.float32), box


def _holds_more(search: Search) -> bool:
    line = search.lines[0].line
    return search.missed > 0.5 or line.length > LONGEST_PAIR * line.height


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
    """8-bit pixels in the middle of a black input."""
    channels, height, width = input_size
    planes = pixels.transpose(2, 0, 1) if pixels.ndim == 3 and channels == 3 else grey_of(pixels)
    rows, columns = pixels.shape[:2]
    top, left = (height - rows) // 2, (width - columns) // 2
    inputs = np.zeros(input_size, np.float32)
    inputs[:, top : top + rows, left : left + columns] = planes / np.float32(255)
    return inputs
