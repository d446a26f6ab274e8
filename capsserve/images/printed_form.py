"""The picture of a blank form, and what a page is compared with it for."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from .alignment import Print, Shares, print_on
from .decode import Decoded
from .meshes import Mesh
from .notices import PictureError
from .pixels import grey_of
from .planes import Array, Box, rescale, resized, window
from .print_words import differ, printed_words, strips_around
from .tiles import Finder

_MOSTLY_BLACK = 0.8  # A form with more than this share of its print in black looks the same without the rest.
_BLANK_SIDE, _WORDS_SIDE = 2000, 1400  # At which fields and printed words are compared with the form's.


class Form:
    """Whatever is inside `fields`, given as shares of the picture, may differ on a page."""

    def __init__(self, picture: Decoded, fields: Sequence[Shares]) -> None:
        colours = picture.view(_BLANK_SIDE)
        self._grey, self.fields = rescale(grey_of(colours), min(1, _BLANK_SIDE / max(colours.shape))), fields
        self.size = self._grey.shape[1], len(self._grey)
        self._whole = Print(print_on(self._grey), fields)
        # Scanners drop coloured print out on purpose. What is left of a form then is its black.
        black = print_on(colours.max(axis=2)) if colours.ndim == 3 else self._whole.pixels
        self._black = Print(black, fields) if black.sum() < _MOSTLY_BLACK * self._whole.pixels.sum() else None
        self._words: tuple[Array, list[Box]] | None = None

    @property
    def has_print(self) -> bool:
        return self._whole.has_corners

    def align(self, grey: Array) -> Mesh:
        page = print_on(grey)
        for each in filter(None, (self._whole, self._black)):
            if each.has_corners and (mesh := each.align(page)):
                return mesh
        if self._black and not self._black.has_corners:
            raise PictureError(
                "page_mismatch",
                "does not show the template's form. If the scanner drops its coloured print out, nothing is left to "
                "align by: scan without that, or give the form black marks in its corners",
            )
        raise PictureError("page_mismatch", "does not look like the template's form: check that it is the right page")

    def blank(self, field: int) -> Array | None:
        pixels = self._grey[window(_in_pixels(self.fields[field], self._grey))]
        return pixels if pixels.size else None

    def has_other_words(self, grey: Array, mesh: Mesh, finder: Finder) -> bool:
        if self._words is None:
            ink = print_on(self._grey, _WORDS_SIDE)
            boxes = [_in_pixels(each, ink) for each in self.fields]
            self._words = ink, printed_words(resized(self._grey, (ink.shape[1], len(ink))), ink, boxes, finder)
        ink, words = self._words
        ends = mesh(np.cumsum(np.reshape(words, (-1, 2, 2)), axis=1) / ink.shape[::-1])
        if not (words := list(compress(words, np.ravel(((ends > 0) & (ends < 1)).all(axis=(1, 2)))))):
            return False
        diagonal = math.dist(*(mesh(np.array([(0, 0), (1, 1)])) * grey.shape[::-1]))
        if (scale := 1.3 * math.hypot(*ink.shape) / diagonal) < 0.8:
            grey = resized(grey, (max(1, round(grey.shape[1] * scale)), max(1, round(len(grey) * scale))))
        page, size = np.zeros_like(ink), np.array(ink.shape[::-1])
        for x, y, width, height in strips_around(words, ink.shape):
            strip = mesh.cut(grey, (x, y) / size, (x + width, y + height) / size, (width, height))
            page[window((x, y, width, height))] = print_on(strip, max(width, height))
        return differ(ink, page, words)


def _in_pixels(box: Shares, pixels: Array) -> Box:
    x, y, width, height = np.rint(np.multiply(box, pixels.shape[::-1] * 2)).astype(int).tolist()
    return x, y, width, height
