"""Lay out small images and captions with Pillow alone, which the base install has."""

import bisect
import functools
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from capsserve.tensors import Floats

Colour = tuple[int, int, int]
Point = tuple[int, int]

INK, MUTED, PAPER = (30, 34, 40), (105, 112, 122), (255, 255, 255)

_MARGIN = 16


class Page:
    """A white page that is as tall as what is put on it."""

    def __init__(self, width: int) -> None:
        self._width, self._bottom = width, 0
        self._marks: list[Callable[[Image.Image], object]] = []

    def paste(self, corner: Point, image: Image.Image) -> None:
        self._add(corner[1] + image.height, lambda page: page.paste(image, corner))

    def fill(self, corner: Point, size: Point, colour: Colour) -> None:
        self.paste(corner, Image.new("RGB", size, colour))

    def write(self, corner: Point, text: str, size: int = 14, colour: Colour = INK, width: int | None = None) -> None:
        """One line, cut short where it is wider than `width` or the page."""
        font, room = _font(size), float(width or self._width - corner[0])
        line = "".join(char if char.isprintable() else "?" for char in text[: self._width])
        if len(line) > 2 and font.getlength(line) > room:
            too_many = bisect.bisect(range(len(line)), room, key=lambda count: font.getlength(f"{line[:count]}.."))
            line = f"{line[: max(1, too_many - 1)]}.."
        self._add(corner[1] + size, lambda page: ImageDraw.Draw(page).text(corner, line, colour, font))

    def finish(self) -> Image.Image:
        page = Image.new("RGB", (self._width, self._bottom + _MARGIN), PAPER)
        for mark in self._marks:
            mark(page)
        return page

    def _add(self, bottom: int, mark: Callable[[Image.Image], object]) -> None:
        self._bottom = max(self._bottom, bottom)
        self._marks.append(mark)


def tile(image: Floats, side: int) -> Image.Image:
    """A [C, H, W] image in 0..1, scaled to fit a square without smoothing. Three channels are colour; others, grey."""
    channels = image if len(image) == 3 else image.mean(axis=0, keepdims=True).repeat(3, axis=0)
    picture = Image.fromarray(np.rint(channels.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0))
    scale = side / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.NEAREST)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
