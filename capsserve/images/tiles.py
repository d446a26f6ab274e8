"""Show a picture to the finder, in square tiles, and join what it sees in them."""

import functools
from collections.abc import Callable

import cv2
import numpy as np

from .planes import Array
from .settings import CELL, LINE_MAPS, TILE

Finder = Callable[[Array], tuple[Array, Array]]  # From tiles to their ink and their line maps.

_NEIGHBOURHOOD = (11, 11)
_HALF_CONTRAST = 0.1  # Detail of this strength fills half of its plane's range, so that pencil shows beside print.
_BLANK_CONTRAST = 0.015  # A tile with no more detail than this is bare paper, and not worth the finder's time.
_TILES_AT_ONCE = 16


def finder_planes(grey: Array) -> Array:
    """The picture's brightness and its detail, [2, H, W] around 0.5."""
    brightness = grey * np.float32(1 / max(int(grey.max()), 64))
    around = cv2.blur(brightness, _NEIGHBOURHOOD, borderType=cv2.BORDER_REPLICATE)
    detail = brightness - around
    return np.stack([0.25 + 0.5 * brightness, 0.5 + 0.5 * detail / (np.abs(detail) + _HALF_CONTRAST)])


def as_tile(grey: Array) -> Array:
    """The finder's input, [2, TILE, TILE], for a picture no larger than that. What lies beyond the picture is 0.5."""
    tile = np.full((2, TILE, TILE), 0.5, np.float32)
    tile[:, : len(grey), : grey.shape[1]] = finder_planes(grey)
    return tile


def look_at(grey: Array, finder: Finder, overlap: int) -> tuple[Array, Array]:
    """The chance that each pixel is written on, [H, W] from 0 to 255, and the line maps, [maps, H / CELL, W / CELL].

    Neighbouring tiles share at least `overlap` pixels, over which one's maps fade into the other's.
    """
    cells = -(-grey.shape[0] // CELL), -(-grey.shape[1] // CELL)
    ink, maps = np.zeros(grey.shape, np.uint8), np.zeros((len(LINE_MAPS), *cells), np.float32)
    weights = np.zeros(cells, np.float32)
    corners = [(top, left) for top in _starts(cells[0], overlap) for left in _starts(cells[1], overlap)]
    for start in range(0, len(corners), _TILES_AT_ONCE):
        shown = []
        for top, left in corners[start : start + _TILES_AT_ONCE]:
            pixels = np.s_[top * CELL : top * CELL + TILE, left * CELL : left * CELL + TILE]
            under = weights[top : top + TILE // CELL, left : left + TILE // CELL]
            under += _fading()[: len(under), : under.shape[1]]
            if _has_detail(grey[pixels]):
                shown.append(
                    (as_tile(grey[pixels]), ink[pixels], maps[:, top:, left:][:, : len(under), : under.shape[1]])
                )
        if not shown:
            continue
        seen = finder(np.stack([tile for tile, _, _ in shown]))
        for (_, ink_under, maps_under), tile_ink, tile_maps in zip(shown, *seen, strict=True):
            rows, columns = ink_under.shape
            np.maximum(ink_under, cv2.convertScaleAbs(tile_ink[:rows, :columns], alpha=255), out=ink_under)
            maps_under += (tile_maps * _fading())[:, : maps_under.shape[1], : maps_under.shape[2]]
    maps /= weights
    return ink, maps


def _starts(cells: int, overlap: int) -> list[int]:
    """Spread evenly, so that the last tile ends with the picture."""
    spare = max(0, cells - TILE // CELL)
    steps = -(-spare * CELL // (TILE - overlap))
    return [step * spare // max(1, steps) for step in range(steps + 1)]


def detail_of(grey: Array) -> Array:
    return cv2.absdiff(grey, cv2.blur(grey, _NEIGHBOURHOOD, borderType=cv2.BORDER_REPLICATE))


def _has_detail(grey: Array) -> bool:
    return int(detail_of(grey).max()) > _BLANK_CONTRAST * max(int(grey.max()), 64)


@functools.cache
def _fading() -> Array:
    """A cell's say grows with how much of its surroundings the tile shows."""
    places = np.arange(TILE // CELL, dtype=np.float32) + 0.5
    rim = np.minimum(places, places[::-1]) ** 2
    fading: Array = np.outer(rim, rim)
    return fading
