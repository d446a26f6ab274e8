"""Find the writing in a picture: a short pipeline of named steps."""

from dataclasses import replace

import numpy as np

from .decode import Decoded
from .marks import Writing, find_writing, noise_floor
from .paper import darken_ink, ink_contrast, isolate_sheet
from .planes import Array, Box, rescale, stroke_width
from .rules import erase_rules

_LARGEST_SIDE = 320  # Pictures are searched at a size between these two.
_SMALLEST_SIDE = 80
_ENOUGH_DETAIL = 44  # Writing smaller than this is looked at again, closer.
_CLOSEST_VIEW = 2400


def locate_writing(decoded: Decoded) -> Writing | None:
    """The writing, with its box in the pixels of the upright picture; None on an empty page."""
    width, height = decoded.size
    writing = _search(decoded.view(_LARGEST_SIDE), (0, 0, width, height))
    if writing is None:
        return None
    size = max(writing.box[2:])
    if max(writing.ink.shape) < _ENOUGH_DETAIL and size > 1.5 * max(writing.ink.shape):
        closer = _search(*_close_up(decoded, writing.box))
        if closer is not None:
            several = closer.several_digits or writing.several_digits
            writing = replace(closer, several_digits=several, rivals=writing.rivals)
    return None if _is_speck(writing, max(width, height)) else writing


def _search(pixels: Array, region: Box) -> Writing | None:
    """`pixels` shows `region` of the picture."""
    side = max(pixels.shape[:2])
    scale = min(max(side, _SMALLEST_SIDE), _LARGEST_SIDE) / side
    if scale != 1:
        pixels = rescale(pixels, scale)
    if min(pixels.shape[:2]) < 4:
        return None
    roomy = side >= _SMALLEST_SIDE  # A thumbnail has no room for a table or ruled lines.

    if roomy:
        pixels = isolate_sheet(pixels)
    contrast = ink_contrast(darken_ink(pixels), smoothing=0.7 if roomy else 0)
    floor, noise = noise_floor(contrast)
    contrast = np.maximum(contrast - np.float32(floor), 0)
    if side >= _SMALLEST_SIDE / 2:
        contrast = erase_rules(contrast, max(2.5 * noise, 0.015))
    if contrast.max() < max(6 * noise, 0.05 if noise else 0.025):
        return None
    writing = find_writing(contrast, max(3.5 * noise, 0.012))
    if writing is None:
        return None

    x, y, width, height = writing.box
    across, down = region[2] / pixels.shape[1], region[3] / pixels.shape[0]
    left, top = int(x * across), int(y * down)
    right, bottom = max(left + 1, round((x + width) * across)), max(top + 1, round((y + height) * down))
    return replace(writing, box=(region[0] + left, region[1] + top, right - left, bottom - top))


def _close_up(decoded: Decoded, box: Box) -> tuple[Array, Box]:
    """The surroundings of `box` in finer detail, and the region that they cover."""
    x, y, width, height = box
    size = max(width, height)
    pixels = decoded.view(min(_CLOSEST_VIEW, 64 * max(decoded.size) // size))
    scale = max(pixels.shape[:2]) / max(decoded.size)
    left, top = (max(0, int((start - size) * scale)) for start in (x, y))
    right, bottom = (int((end + size) * scale) + 1 for end in (x + width, y + height))
    pixels = pixels[top:bottom, left:right]
    left, top = int(left / scale), int(top / scale)
    width = min(round(pixels.shape[1] / scale), decoded.size[0] - left)
    height = min(round(pixels.shape[0] / scale), decoded.size[1] - top)
    return pixels, (left, top, width, height)


def _is_speck(writing: Writing, page_side: int) -> bool:
    size = max(writing.box[2:])
    extent = max(writing.ink.shape)
    width = max(stroke_width(writing.ink), 1e-3)
    if size < 7 or extent < 2.7 * width:
        return True
    # A tiny mark must have some shape to it, and stand out from the page's other marks.
    shapeless = writing.ink.sum() / width < 1.5 * extent or extent < 4.5 * width
    share = size / page_side
    return bool(share < 0.012 or (shapeless and (share < 0.035 or (share < 0.12 and writing.rivals >= 3))))
