"""The small pictures of a report or a workbook. They are drawn in decoding processes."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from PIL import Image, ImageFile

from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError
from capsserve.images.settings import Limits
from capsserve.review.upright import UprightPage

from .decoding import fetch
from .entries import Entry, Record
from .table_rows import PAGE_SIDE

_WHOLE, _CROP = (224, 224), (480, 120)
# In heights of a box, beside and over it, where a character that was missed would be: of digits, and of a field.
_AROUND_DIGITS, _AROUND_A_FIELD = (3, 1), (0.5, 0.25)

Drawing = Callable[[UprightPage, Sequence[list[int]]], list[bytes]]


class Wanted(NamedTuple):
    entry: Entry
    record: Record
    draw: Drawing
    boxes: list[list[int]]


def draw_thumbnails(root: str, limits: Limits, wanted: Sequence[Wanted]) -> list[list[bytes]]:
    """None for a picture that cannot be opened."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True  # A damaged picture shows as much as can be decoded.
    thumbnails: list[list[bytes]] = [[] for _ in wanted]
    for drawn, each, picture in zip(
        thumbnails, wanted, fetch(root, [each.entry for each in wanted], limits), strict=True
    ):
        with suppress(PictureError):
            if not isinstance(picture, PictureError):
                side = PAGE_SIDE if each.boxes else 2 * max(_WHOLE)
                drawn += each.draw(UprightPage.of(Decoded(picture, limits), each.record, side), each.boxes)
    return thumbnails


def whole_page(page: UprightPage, boxes: Sequence[list[int]]) -> list[bytes]:
    return [_webp(page.image, _WHOLE)]


def around_digits(page: UprightPage, boxes: Sequence[list[int]]) -> list[bytes]:
    """An empty box stands for the whole picture."""
    return [_webp(page.crop(box, *_AROUND_DIGITS) if box else page.image, _CROP) for box in boxes]


def around_fields(page: UprightPage, boxes: Sequence[list[int]]) -> list[bytes]:
    return [_webp(page.crop(box, *_AROUND_A_FIELD), _CROP) for box in boxes]


def _webp(image: Image.Image, size: tuple[int, int]) -> bytes:
    image, content = image.copy(), io.BytesIO()
    image.thumbnail(size)
    image.save(content, "WEBP", quality=85)
    return content.getvalue()
