"""Show a picture to the finder, in square tiles, and join what it sees in them."""

import functools
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from .planes import Array, Box, window
from .settings import CELL, LINE_MAPS, TILE

Finder = Callable[[Array], tuple[Array, Array]]  # From tiles to their ink and their line maps.

_NEIGHBOURHOOD = (11, 11)
_HALF_CONTRAST = 0.1  # Detail of this strength fills half of its plane's range, so that pencil shows beside print.
_BLANK_CONTRAST = 0.015  # A tile with no more detail than this is bare paper, and not worth the finder's time.
_TILES_AT_ONCE = 32
_COARSEST, _SMALLEST = (
    16,
    48,
)  # A tile's sides are a multiple of the finder's widest step, and no less than it trained on.


def finder_planes(grey: Array) -> Array:
    """The picture's brightness and its detail, [2, H, W] around 0.5."""
    planes = np.empty((2, *grey.shape), np.float32)
    _draw_planes(grey, planes)
    return planes


def _draw_planes(grey: Array, planes: Array) -> float:
    """Returns the strongest contrast."""
    white, levels = max(int(grey.max()), 64), grey.astype(np.float32)
    detail = levels - cv2.boxFilter(grey, cv2.CV_32F, _NEIGHBOURHOOD, borderType=cv2.BORDER_REPLICATE)
    strength = np.abs(detail)
    contrast = float(strength.max()) / white
    strength += _HALF_CONTRAST * white
    np.add(cv2.divide(detail, strength, detail, 0.5), 0.5, out=planes[1])
    levels *= 0.5 / white
    np.add(levels, 0.25, out=planes[0])
    return contrast


def filled(parts: Array) -> Array:
    """Whole tiles, [N, 2, TILE, TILE], for a graph that takes no smaller ones. What lies beyond a picture is 0.5."""
    tiles = np.full((*parts.shape[:2], TILE, TILE), 0.5, np.float32)
    tiles[:, :, : parts.shape[2], : parts.shape[3]] = parts
    return tiles


def look_at(grey: Array, finder: Finder, overlap: int, only: Sequence[Box] | None = None) -> tuple[Array, Array]:
    """The chance that each pixel is written on, [H, W] from 0 to 255, and the line maps, [maps, H / CELL, W / CELL].

    Neighbouring tiles share at least `overlap` pixels, over which one's maps fade into the other's. Given `only`, those
    that meet none of these boxes are taken for bare paper.
    """
    cells = -(-grey.shape[0] // CELL), -(-grey.shape[1] // CELL)
    ink, maps = np.zeros(grey.shape, np.uint8), np.zeros((len(LINE_MAPS), *cells), np.float32)
    weights, wanted = np.zeros(cells, np.float32), np.full(cells, only is None)
    for x, y, width, height in only or ():
        wanted[window((x // CELL, y // CELL, width // CELL + 1, height // CELL + 1))] = True
    corners = [(top, left) for top in _starts(cells[0], overlap) for left in _starts(cells[1], overlap)]
    shape = (min(TILE, max(_SMALLEST, -(-side // _COARSEST) * _COARSEST)) for side in grey.shape)
    tiles = np.empty((min(len(corners), _TILES_AT_ONCE), 2, *shape), np.float32)
    shown: list[tuple[Array, Array]] = []
    for count, (top, left) in enumerate(corners, 1):
        pixels = np.s_[top * CELL : top * CELL + TILE, left * CELL : left * CELL + TILE]
        under = np.s_[top : top + TILE // CELL, left : left + TILE // CELL]
        (rows, columns), (cell_rows, cell_columns) = grey[pixels].shape, weights[under].shape
        weights[under] += _fading()[:cell_rows, :cell_columns]
        if wanted[under].any():
            tile = tiles[len(shown)]
            tile[:, rows:], tile[:, :, columns:] = 0.5, 0.5
            if _draw_planes(grey[pixels], tile[:, :rows, :columns]) > _BLANK_CONTRAST:
                shown.append((ink[pixels], maps[:, under[0], under[1]]))
        if shown and (len(shown) == len(tiles) or count == len(corners)):
            _lay_down(shown, *finder(tiles[: len(shown)]))
            shown = []
    maps /= weights
    return ink, maps


def _lay_down(places: Sequence[tuple[Array, Array]], inks: Array, maps: Array) -> None:
    faded = maps * _fading()[: maps.shape[2], : maps.shape[3]]
    for (ink_under, maps_under), tile_ink, tile_maps in zip(places, inks, faded, strict=True):
        rows, columns = ink_under.shape
        np.maximum(ink_under, cv2.convertScaleAbs(tile_ink[:rows, :columns], alpha=255), out=ink_under)
        maps_under += tile_maps[:, : maps_under.shape[1], : maps_under.shape[2]]


def _starts(cells: int, overlap: int) -> list[int]:
    """Spread evenly, so that the last tile ends with the picture."""
    spare = max(0, cells - TILE // CELL)
    steps = -(-spare * CELL // (TILE - overlap))
    return [step * spare // max(1, steps) for step in range(steps + 1)]


def detail_of(grey: Array) -> Array:
    return cv2.absdiff(grey, cv2.blur(grey, _NEIGHBOURHOOD, borderType=cv2.BORDER_REPLICATE))


@functools.cache
def _fading() -> Array:
    """A cell's say grows with how much of its surroundings the tile shows."""
    places = np.arange(TILE // CELL, dtype=np.float32) + 0.5
    rim = np.minimum(places, places[::-1]) ** 2
    fading: Array = np.outer(rim, rim)
    return fading
