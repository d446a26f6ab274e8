"""From a path, bytes, a PIL image or an array to upright 8-bit pixels, no larger than they are needed."""

import copy
import math
import os
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .files import check_pixels, decoder_errors, open_image, read_file
from .inks import Tint
from .notices import Notice, PictureError, multiple_pages
from .pages import PAGED_SUFFIXES, Page, count_pages, open_page, paged_file
from .pixels import Pixels, channels_last, drop_alpha, grey_of, to_eight_bits
from .settings import Limits

Picture = Page | str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | NDArray[Any]

_ORIENTATION_TAG = 0x0112
# EXIF orientation to: swap the axes, then reverse the rows, then reverse the columns.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_STRIP_PIXELS = 2**18  # Few enough to stay in the cache, and for the allocator to use again.


class Decoded:
    """A picture that can be seen at several sizes. A JPEG is decoded only as finely as each view needs."""

    size: tuple[int, int]  # Width and height, upright and in square pixels.

    def __init__(self, picture: Picture, limits: Limits) -> None:
        self._limits = limits
        self._content: bytes | None = None
        self._array: Pixels | None = None
        self._orientation = 1
        self._tint: Tint | None = None
        self._stretch = 1.0, 1.0
        self.warnings: list[Notice] = []
        if isinstance(picture, str | os.PathLike) and not os.fsdecode(picture).lower().endswith(PAGED_SUFFIXES):
            picture = read_file(picture, limits)
        if file := paged_file(picture, limits):
            if (count := count_pages(file, limits)) > 1:
                self.warnings.append(multiple_pages(count))
            picture = Page(file, 1)
        if isinstance(picture, str | os.PathLike):
            picture = read_file(picture, limits)
        if isinstance(picture, bytes | bytearray | memoryview):
            self._content = bytes(picture)
            picture = open_image(self._content, limits)
        if isinstance(picture, Page):
            self._take_image(open_page(picture, limits))
        elif isinstance(picture, Image.Image):
            self._warn_of_frames(picture)
            self._take_image(picture)
        else:
            self._take_array(picture)
        self.region = (0, 0, *self.size)  # The user's own pixels, in which boxes are given.
        across, down = self._stretch
        self.size = round(self.size[0] * across), round(self.size[1] * down)

    def view(self, side: int, grey: bool = False) -> Pixels:
        """Upright, in square pixels, and shrunk by the largest whole factor that leaves a side of at least `side`.

        With `grey`, the colours are dropped as early as they can be, which spares most of the work.
        """
        factor, grey = max(1, max(self.size) // side), grey and not self._tint
        if self._array is not None and factor == 1:
            pixels = self._array
        else:
            with decoder_errors(self._limits):
                image = Image.fromarray(self._array) if self._array is not None else self._drafted(factor, grey)
                pixels = _shrink(image, max(1, max(image.size) // side), grey, _is_opaque(image))
        if pixels.ndim == 3 and pixels.shape[2] == 4:
            pixels = drop_alpha(pixels)
        pixels = self._tint(pixels) if self._tint else grey_of(pixels) if grey else pixels
        if self._stretch != (1, 1):
            pixels = np.asarray(cv2.resize(pixels, None, None, *self._stretch), np.uint8)
        if self._orientation in _TURNS:
            swap, reverse_rows, reverse_columns = _TURNS[self._orientation]
            pixels = pixels.swapaxes(0, 1) if swap else pixels
            pixels = pixels[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1]
        return np.ascontiguousarray(pixels)

    def tinted(self, tint: Tint) -> "Decoded":
        """The same picture, which has colour, without one of its inks."""
        tinted = copy.copy(self)
        tinted._tint = tint
        return tinted

    def _take_array(self, picture: object) -> None:
        if not (hasattr(picture, "__array__") or isinstance(picture, list | tuple)):
            raise PictureError("not_an_image", f"is a {type(picture).__name__}, not a path, bytes, image or array")
        try:
            array = np.asarray(picture)
        except (ValueError, TypeError, RuntimeError) as error:
            raise PictureError("bad_array", f"cannot be read as an array: {error}") from error
        array = channels_last(array)
        self.size = array.shape[1], array.shape[0]
        check_pixels(*self.size, self._limits)
        self._array = to_eight_bits(array)

    def _warn_of_frames(self, image: Image.Image) -> None:
        with decoder_errors(self._limits):
            # A phone's JPEG may carry a preview or a depth map as further frames; nobody misses those.
            if image.format not in ("JPEG", "MPO") and getattr(image, "is_animated", False):
                self.warnings.append(
                    Notice("multiple_pages", "the picture has several frames: only the first was read")
                )

    def _take_image(self, image: Image.Image) -> None:
        check_pixels(*image.size, self._limits)
        if 0 in image.size:
            raise PictureError("empty_file", "has no pixels")
        with decoder_errors(self._limits):
            if image.format != "JPEG" and image.format != "MPO":
                image.load()  # Pillow turns a TIFF upright here, and drops the tag.
        self._image = image
        self._orientation, self._stretch = _orientation(image), _to_square_pixels(image)
        self.size = image.size[::-1] if self._orientation >= 5 else image.size

    def _drafted(self, factor: int, grey: bool) -> Image.Image:
        if self._content is None or not (factor > 1 or grey) or self._image.format not in ("JPEG", "MPO"):
            return self._image
        image = open_image(self._content, self._limits)
        image.draft("L" if grey else None, (max(1, image.width // factor), max(1, image.height // factor)))
        return image


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG" and not image.info:
        return 1
    try:
        value = image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # Damaged metadata does not spoil the pixels.
        return 1
    return value if isinstance(value, int) and value in _TURNS else 1


def _to_square_pixels(image: Image.Image) -> tuple[float, float]:
    """Factors on the width and the height. A fax's pixels are often twice as high as they are wide."""
    if image.format != "TIFF":  # In other formats, viewers ignore the resolution too.
        return 1, 1
    across, down = map(float, image.info.get("dpi") or image.info.get("resolution") or (1, 1))
    ratio = across / down if down else 1
    return (max(1, 1 / ratio), max(1, ratio)) if 1.2 < ratio < 4.5 or 1 / 4.5 < ratio < 1 / 1.2 else (1, 1)


def _is_opaque(image: Image.Image) -> bool:
    """Canvases and screenshots have an alpha channel that they do not use."""
    if image.mode != "RGBA":
        has_alpha = image.mode in ("LA", "La", "PA", "RGBa") or (image.palette and image.palette.mode == "RGBA")
        return not (has_alpha or "transparency" in image.info)  # Pillow tells this itself only from 10.1 on.
    return all(np.frombuffer(strip.tobytes("raw", "A"), np.uint8).min() == 255 for strip in _strips(image, 1))


def _strips(image: Image.Image, multiple: int) -> Iterator[Image.Image]:
    rows = multiple * math.ceil(_STRIP_PIXELS / (image.width * multiple))
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height))) if rows < image.height else image


def _shrink(image: Image.Image, factor: int, grey: bool, opaque: bool) -> Pixels:
    """Convert and average a strip at a time, so that no second copy of a large picture is made."""
    if factor == 1:
        return _finish(_convert(image, grey, opaque), image)
    shrunk = [np.asarray(_convert(strip, grey, opaque).reduce(factor)) for strip in _strips(image, factor)]
    return _finish(np.concatenate(shrunk), image)


def _convert(image: Image.Image, grey: bool, opaque: bool) -> Image.Image:
    if image.mode in _DEEP_MODES:
        return Image.fromarray(np.asarray(image).astype(np.float32))
    if image.mode == "La":
        image = image.convert("LA")
    mode = "RGBA" if not opaque else "L" if image.mode in ("1", "L") else "RGB"
    if grey and opaque and image.mode in ("RGB", "RGBA", "P"):
        mode = "L"
    return image if image.mode == mode else image.convert(mode)


def _finish(pixels: Image.Image | NDArray[Any], original: Image.Image) -> Pixels:
    array = np.asarray(pixels)
    return to_eight_bits(array.round().astype(np.int64) if original.mode.startswith("I") else array)
