"""From pixels to ink on a clean page: the steps that every way of reading starts with."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .decode import Decoded
from .forms.rules import erase_print
from .paper import darken_ink, has_edges, ink_contrast, isolate_sheet, noise_floor
from .planes import Array, Box, rescale, side_of

_SMALLEST_SIDE = 80
_CLOSEST_VIEW = 2400


@dataclass(frozen=True)
class Page:
    contrast: Array  # How strongly each pixel stands out as ink, 0 to 1.
    faintest: float  # The lowest contrast that can be part of a stroke.
    least_level: float  # Writing that is fainter than this as a whole is a crease or a stain.
    region: Box  # The part of the upright picture that it shows.

    def in_picture(self, box: Box) -> Box:
        return place(box, self.contrast.shape, self.region)


def place(box: Box, shape: tuple[int, ...], region: Box) -> Box:
    """A box on pixels of this shape, in the picture of which they show `region`."""
    x, y, width, height = box
    across, down = region[2] / shape[1], region[3] / shape[0]
    left, top = int(x * across), int(y * down)
    right, bottom = max(left + 1, round((x + width) * across)), max(top + 1, round((y + height) * down))
    return region[0] + left, region[1] + top, right - left, bottom - top


def whole_page(decoded: Decoded, side: int) -> Page | None:
    """The whole picture at about this size; None if nothing stands out from the paper."""
    width, height = decoded.size
    pixels = decoded.view(round(side * max(width, height) / side_of((height, width))))
    return _clean(pixels, (0, 0, width, height), side)


def close_up(decoded: Decoded, box: Box, margin: int, scale: float, side: int) -> Page | None:
    """The surroundings of `box`, at `scale` times the picture's own size or more."""
    x, y, width, height = box
    [(pixels, region)] = cut_out(decoded, [(x - margin, y - margin, width + 2 * margin, height + 2 * margin)], scale)
    return _clean(pixels, region, side)


def cut_out(decoded: Decoded, boxes: Sequence[Box], scale: float) -> Iterator[tuple[Array, Box]]:
    """For each box, the pixels of its part that lies in the picture, and the region that they cover."""
    whole = decoded.view(max(1, min(_CLOSEST_VIEW, round(scale * max(decoded.size)))))
    scale = max(whole.shape[:2]) / max(decoded.size)
    for x, y, width, height in boxes:
        left, top = (max(0, int(start * scale)) for start in (x, y))
        pixels = whole[top : math.ceil((y + height) * scale), left : math.ceil((x + width) * scale)]
        left, top = int(left / scale), int(top / scale)
        columns = min(round(pixels.shape[1] / scale), decoded.size[0] - left)
        rows = min(round(pixels.shape[0] / scale), decoded.size[1] - top)
        yield pixels, (left, top, columns, rows)


def _clean(pixels: Array, region: Box, largest_side: int) -> Page | None:
    side = side_of(pixels.shape)
    scale = min(max(side, _SMALLEST_SIDE), largest_side) / side
    if scale != 1:
        pixels = rescale(pixels, scale)
    if min(pixels.shape[:2]) < 4:
        return None
    roomy = side >= _SMALLEST_SIDE  # A thumbnail has no room for a table.

    if roomy:
        pixels = isolate_sheet(pixels)
    pixels = darken_ink(pixels)
    contrast = ink_contrast(pixels, smoothing=0.7 if roomy else 0)
    floor, noise = noise_floor(contrast)
    printed = contrast = np.maximum(contrast - np.float32(floor), 0)
    if side >= _SMALLEST_SIDE / 2.5:
        contrast = erase_print(contrast, max(2.5 * noise, 0.015))
    least = max(6 * noise, 0.05 if noise else 0.025)
    if contrast is not printed:  # Erasing leaves faint traces, and stubs of lines that only graze the picture.
        edge = round(0.012 * side_of(contrast.shape))
        least, contrast = max(least, 0.09), np.pad(contrast[edge:-edge, edge:-edge], edge)
    if contrast.max() < least or not has_edges(contrast, noise, float(pixels.mean())):
        return None
    return Page(contrast, max(3.5 * noise, 0.012), max(0.6 * least, min(0.08, 0.3 * float(contrast.max()))), region)
