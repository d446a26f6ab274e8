"""The small pictures of a report. They are drawn in decoding processes."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile

from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError
from capsserve.images.planes import Array
from capsserve.reading.options import ReadOptions
from capsserve.reading.regions import cut_fields

from .decoding import fetch
from .entries import Entry

_WHOLE, _CROP = (224, 224), (480, 120)
_PAGE_SIDE = 2400
_AROUND = np.array([3, 1])  # Digit heights beside and over a number, where a character that was missed would be.


class Wanted(NamedTuple):
    entry: Entry
    whole: bool
    crops: dict[str, list[list[int]]]  # The boxes of the digits, by the name of a field or of the one number.


def draw_thumbnails(root: str, options: ReadOptions, wanted: Sequence[Wanted]) -> list[dict[str | None, bytes]]:
    """WebP files for each picture: its crops by name, and the whole under None."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True  # A damaged picture shows as much as can be decoded.
    thumbnails: list[dict[str | None, bytes]] = [{} for _ in wanted]
    pictures = fetch(root, [each.entry for each in wanted], options.limits)
    for drawn, each, picture in zip(thumbnails, wanted, pictures, strict=True):
        with suppress(PictureError):
            if not isinstance(picture, PictureError):
                drawn.update(_draw(Decoded(picture, options.limits), each, options))
    return thumbnails


def _draw(decoded: Decoded, wanted: Wanted, options: ReadOptions) -> Iterator[tuple[str | None, bytes]]:
    if wanted.whole:
        yield None, _webp(decoded.view(max(_WHOLE)), _WHOLE)
    if wanted.crops and (template := options.template):
        cuts = zip(template.field_names, cut_fields(decoded, template, options.limits), strict=True)
        yield from ((name, _webp(cut.pixels, _CROP)) for name, cut in cuts if cut and name in wanted.crops)
    else:
        yield from ((name, _webp(_around(decoded, boxes), _CROP)) for name, boxes in wanted.crops.items())


def _around(decoded: Decoded, digits: list[list[int]]) -> Array:
    page, boxes = decoded.view(_PAGE_SIDE), np.array(digits or [list(decoded.region)])
    scale, margin = np.array(page.shape[1::-1]) / decoded.region[2:], _AROUND * boxes[:, 3].max()
    left, top = np.floor(scale * (boxes[:, :2].min(axis=0) - margin)).clip(0).astype(int)
    right, bottom = np.ceil(scale * ((boxes[:, :2] + boxes[:, 2:]).max(axis=0) + margin)).astype(int)
    return page[top:bottom, left:right]


def _webp(pixels: Array, size: tuple[int, int]) -> bytes:
    image, content = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail(size)
    image.save(content, "WEBP", quality=85)
    return content.getvalue()
