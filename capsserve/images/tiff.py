"""Find the pages of a TIFF, and decode any of them without passing through those before it."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from PIL import Image
from PIL.TiffImagePlugin import COMPRESSION, STRIPBYTECOUNTS, STRIPOFFSETS, TILEBYTECOUNTS, TILEOFFSETS

from .files import check_pixels
from .notices import no_such_page
from .paged_files import PagedFile, Remembered, size_of, stream_of
from .settings import MAX_PAGES, Limits

_NEW_KIND, _OLD_KIND, _WIDTH, _HEIGHT = 254, 255, 256, 257  # Tags.
_REDUCED, _MASK = 1, 4  # Bits of the new kind.
_OLD_REDUCED = 2
_OLD_JPEG = 6
_STARTS, _LENGTHS = (TILEOFFSETS, STRIPOFFSETS), (TILEBYTECOUNTS, STRIPBYTECOUNTS)
_INTEGERS = {3: "H", 4: "I", 16: "Q"}
_LEADING_TAGS = 64  # Tags are sorted, and those above come first.
_MAX_FRAMES = 16 * MAX_PAGES  # Room for a pyramid of previews with each page.


class _Layout(NamedTuple):
    """The `struct` formats of a classic TIFF or a BigTIFF."""

    order: str
    offset: struct.Struct  # The header is twice as long, and ends with the first frame's.
    tag_count: struct.Struct
    tag: struct.Struct


class _Frame(NamedTuple):
    offset: int
    pixels: int = 0
    kind: int = 0


def count_tiff_pages(file: PagedFile) -> int:
    return len(_page_offsets(file))


def tiff_page_pixels(file: PagedFile, number: int, limits: Limits) -> int:
    with _opened(file, number, limits) as image:
        return image.width * image.height


def open_tiff_page(file: PagedFile, number: int, limits: Limits) -> Image.Image:
    with _opened(file, number, limits) as image:
        image.load()
        return image


@contextmanager
def _opened(file: PagedFile, number: int, limits: Limits) -> Iterator[Image.Image]:
    offsets = _page_offsets(file)
    if not 1 <= number <= len(offsets):
        raise no_such_page(number, len(offsets))
    with stream_of(file) as stream:
        view: Any = _OnePage(stream, size_of(file), offsets[number - 1])
        with Image.open(view, formats=["TIFF"]) as image:
            check_pixels(*image.size, limits)
            view.parts.append(_pixel_data(image, view.size))
            yield image


class _OnePage:
    """A TIFF whose header points to the page. Otherwise Pillow and libtiff each pass through every frame to find it."""

    def __init__(self, stream: BinaryIO, size: int, offset: int) -> None:
        pointer = _layout(stream).offset
        stream.seek(0)
        self._stream, self._header = stream, stream.read(pointer.size) + pointer.pack(offset)
        self.seek, self.tell, self.size = stream.seek, stream.tell, size
        self.parts: list[range] = []  # Of the file, which belong to this page.

    def read(self, size: int = -1) -> bytes:
        start = self.tell()
        data, header = self._stream.read(size), self._header[start:]
        self.parts.append(range(start, start + len(data)))
        return header[: len(data)] + data[len(header) :]

    def getvalue(self) -> mmap.mmap:
        """The whole file, which Pillow hands to libtiff. The other pages are left as holes, which take no memory."""
        content = mmap.mmap(-1, self.size, access=mmap.ACCESS_COPY)
        for part in filter(None, self.parts):
            self._stream.seek(part.start)
            content[part.start : part.stop] = self._stream.read(len(part))
        content[: len(self._header)] = self._header
        return content


def _pixel_data(image: Any, size: int) -> range:
    tags = image.tag_v2
    starts, lengths = (tags.get(tiles) or tags.get(strips) or () for tiles, strips in (_STARTS, _LENGTHS))
    if not lengths or not all(lengths) or tags.get(COMPRESSION) == _OLD_JPEG:  # Then libtiff looks for it anywhere.
        return range(size)
    return range(min(starts), min(size, max(starts) + max(lengths)))


@Remembered
def _page_offsets(file: PagedFile) -> list[int]:
    with stream_of(file) as stream:
        frames = list(_frames(stream, size_of(file)))
    if len(frames) <= _MAX_FRAMES:
        # Some programs mark real pages as reduced, so a thumbnail must also be smaller than a page that is not.
        largest = max((frame.pixels for frame in frames if not frame.kind), default=0)
        frames = [
            frame
            for frame in frames
            if not (largest and (frame.kind & _MASK or (frame.kind and frame.pixels < largest)))
        ]
    return [frame.offset for frame in frames[: MAX_PAGES + 1]]


def _frames(stream: BinaryIO, size: int) -> Iterator[_Frame]:
    layout = _layout(stream)
    offset = _read(stream, layout.offset.size, layout.offset)
    if not offset:
        raise ValueError("it has no pages")
    seen: set[int] = set()
    while offset and offset not in seen and len(seen) <= _MAX_FRAMES:
        seen.add(offset)
        try:
            frame, offset = _frame_at(stream, offset, size, layout)
        except struct.error:  # The file ends here. Opening this page reports it.
            frame, offset = _Frame(offset), 0
        yield frame


def _frame_at(stream: BinaryIO, offset: int, size: int, layout: _Layout) -> tuple[_Frame, int]:
    """The frame, and where the next one is."""
    count = _read(stream, min(offset, size), layout.tag_count)
    tags = {
        tag: struct.unpack_from(layout.order + _INTEGERS[kind], value)[0]
        for tag, kind, _, value in layout.tag.iter_unpack(stream.read(min(count, _LEADING_TAGS) * layout.tag.size))
        if _NEW_KIND <= tag <= _HEIGHT and kind in _INTEGERS
    }
    following = _read(stream, min(offset + layout.tag_count.size + count * layout.tag.size, size), layout.offset)
    kind = _REDUCED if tags.get(_OLD_KIND) == _OLD_REDUCED else tags.get(_NEW_KIND, 0) & (_REDUCED | _MASK)
    return _Frame(offset, tags.get(_WIDTH, 0) * tags.get(_HEIGHT, 0), kind), following


def _layout(stream: BinaryIO) -> _Layout:
    stream.seek(0)
    signature = stream.read(4)
    order = "<" if signature.startswith(b"II") else ">"
    formats = ("Q", "Q", "HHQ8s") if b"+" in signature else ("I", "H", "HHI4s")
    return _Layout(order, *(struct.Struct(order + each) for each in formats))


def _read(stream: BinaryIO, offset: int, integer: struct.Struct) -> int:
    stream.seek(offset)
    return int(integer.unpack(stream.read(integer.size))[0])
