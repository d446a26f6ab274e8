"""A sheet of small pictures of writing, each with a few lines under it."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from PIL import Image, ImageOps

from .page import INK, MUTED, Page

_COLUMNS, _ROWS, _TILE, _GAP = 5, 24, (240, 110), 12


class Tile(NamedTuple):
    picture: Image.Image | None
    captions: Sequence[str]  # Three. The last stands out.


def tile_sheet(heading: str, tiles: Iterable[Tile]) -> Image.Image:
    """As many as fit. The others are never asked for."""
    width, height = _TILE
    page = Page(_COLUMNS * (width + _GAP) + _GAP)
    page.write((_GAP, _GAP), heading, size=18)
    for place, (picture, captions) in enumerate(islice(tiles, _COLUMNS * _ROWS)):
        row, column = divmod(place, _COLUMNS)
        left, top = _GAP + column * (width + _GAP), 44 + row * (height + 50 + _GAP)
        if picture:
            page.paste((left, top), ImageOps.pad(picture.convert("RGB"), _TILE, color="white", centering=(0, 1)))
        for line, caption in enumerate(captions, 1):
            colour = INK if line == len(captions) else MUTED
            page.write((left, top + height - 13 + 15 * line), caption, 12, colour, width=width)
    return page.finish()
