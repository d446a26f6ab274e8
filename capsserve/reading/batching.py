"""How many pictures are read together: one policy for Python, folder scoring and the service, bounded by memory."""

import math
from collections.abc import Iterable, Iterator

from capsserve.images.found import Found
from capsserve.images.notices import Notice
from capsserve.images.settings import DIGIT_HEIGHT, LINE_HEIGHT, STRETCH, WINDOW

from .form import PreparedForm
from .modes import PreparedPicture
from .number import PreparedLine

_MOST_PICTURES = 256  # A larger batch is no faster.
_MOST_BYTES = 8 * 2**20
_USUAL_LINE_BYTES = 2**18
_WINDOW_BYTES = 4 * LINE_HEIGHT * WINDOW


def in_batches(pictures: Iterable[PreparedPicture]) -> Iterator[list[PreparedPicture]]:
    """Takes no picture from `pictures` before the batch that it joins is wanted."""
    batch: list[PreparedPicture] = []
    memory = 0
    for picture in pictures:
        batch.append(picture)
        memory += memory_of(picture)
        if is_full(len(batch), memory):
            yield batch
            batch, memory = [], 0
    if batch:
        yield batch


def is_full(pictures: int, memory: int) -> bool:
    return pictures >= _MOST_PICTURES or memory >= _MOST_BYTES


def files_in_batch(lines: bool) -> int:
    """The batch size for a caller that must group files before they are decoded."""
    return _MOST_BYTES // _USUAL_LINE_BYTES if lines else _MOST_PICTURES


def memory_of(picture: PreparedPicture) -> int:
    """The bytes of its pixels, and of the networks' inputs that will be cut from them."""
    if isinstance(picture, PreparedForm):
        return sum(memory_of(field.content) for field in picture.fields if not isinstance(field.content, Notice))
    if isinstance(picture, PreparedLine):
        return _line_memory(picture.found)
    return picture.inputs.nbytes + _line_memory(picture.crowded)


def _line_memory(found: Found | None) -> int:
    if found is None:
        return 0
    windows = math.ceil(found.line.length / found.line.height * DIGIT_HEIGHT * STRETCH / WINDOW)
    return int(found.patch.pixels.nbytes + found.ink.pixels.nbytes + windows * _WINDOW_BYTES)
