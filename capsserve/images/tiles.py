"""Show a picture to the finder, in square tiles, and join what it sees in them."""

from collections.abc import Callable

import cv2
import numpy as np

from .planes import Array
from .settings import CELL, TILE

Finder = Callable[[Array], tuple[Array, Array]]  # From tiles to their ink and their line maps.

_NEIGHBOURHOOD = (11, 11)
_HALF_CONTRAST = 0.1  # Detail of this strength fills half of its plane's range, so that pencil shows beside print.
_OVERLAP = 32  # Between neighbouring tiles. Each answers for its own half of it.


def finder_planes(grey: Array) -> Array:
    """The picture's brightness and its detail, [2, H, W] around 0.5."""
    brightness = grey * np.float32(1 / max(int(grey.max()), 64))
    around = cv2.blur(brightness, _NEIGHBOURHOOD, borderType=cv2.BORDER_REPLICATE)
    detail = brightness - around
    return np.stack([0.25 + 0.5 * brightness, 0.5 + 0.5 * detail / (np.abs(detail) + _HALF_CONTRAST)])


def cut_tiles(grey: Array) -> Array:
    """The finder's input, [N, 2, TILE, TILE], row by row. What lies beyond the picture is 0.5."""
    planes = finder_planes(grey)
    corners = _corners(grey.shape)
    tiles = np.full((len(corners), len(planes), TILE, TILE), 0.5, np.float32)
    for tile, (top, left) in zip(tiles, corners, strict=True):
        part = planes[:, top : top + TILE, left : left + TILE]
        tile[:, : part.shape[1], : part.shape[2]] = part
    return tiles


def look_at(grey: Array, finder: Finder) -> tuple[Array, Array]:
    """The chance that each pixel is written on, [H, W], and the line maps, [5, H / CELL, W / CELL]."""
    inks, maps = finder(cut_tiles(grey))
    return _joined(inks, grey.shape, 1), _joined(maps, grey.shape, CELL)


def _corners(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    tops, lefts = (range(0, max(1, side - _OVERLAP), TILE - _OVERLAP) for side in shape)
    return [(top, left) for top in tops for left in lefts]


def _joined(tiles: Array, shape: tuple[int, ...], cell: int) -> Array:
    corners = _corners(shape)
    whole = np.empty((*tiles.shape[1:-2], *((start + TILE) // cell for start in corners[-1])), np.float32)
    for tile, (top, left) in zip(tiles, corners, strict=True):
        rows, columns = (_OVERLAP // 2 // cell if start else 0 for start in (top, left))
        top, left, side = top // cell, left // cell, TILE // cell
        whole[..., top + rows : top + side, left + columns : left + side] = tile[..., rows:, columns:]
    return whole[..., : -(-shape[0] // cell), : -(-shape[1] // cell)]
