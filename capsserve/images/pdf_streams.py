"""What PDFium does not tell of a picture: its mask, its depth and its decoder's parameters.

A stream's dictionary is never compressed or encrypted, so these are read from the file's own text.
"""

import re
import zlib
from collections import defaultdict
from typing import NamedTuple

from .paged_files import Content, PagedFile, Remembered, content_of

_PICTURE = re.compile(rb"/Subtype\s*/Image\b")
_OPENING = re.compile(rb"(?<!\d)(\d{1,10})\s+\d{1,5}\s+obj")
_DATA = re.compile(rb">>\s*stream(?:\r\n|\n|\r)")
_MASK = re.compile(rb"/S?Mask\s+(\d{1,10})\s+\d+\s+R")
_FILTERS = re.compile(rb"/Filter\s*(/\w+|\[[^]]*)")
_PARAMETER_REFERENCE = re.compile(
    rb"/(?:Filter|DecodeParms|JBIG2Globals|BitsPerComponent|K|Columns)[\s\[]*(?:null\s+)*\d+\s+\d+\s+R"
)
_DICTIONARY_BYTES = 4096  # Room for a palette.
_OPENING_BYTES = 24
_MOST_ALIKE = 32


class Stream(NamedTuple):
    dictionary: bytes
    start: int  # Of its data.
    end: int

    def integer(self, key: str) -> int | None:
        """None also where the value is kept in another object."""
        found = re.search(rb"/%s\s+(-?\d{1,10})\b(?!\s+\d+\s+R)" % key.encode(), self.dictionary)
        return int(found[1]) if found else None

    def flag(self, key: str) -> bool:
        return re.search(rb"/%s\s+true" % key.encode(), self.dictionary) is not None

    @property
    def size(self) -> tuple[int, int]:
        return self.integer("Width") or 0, self.integer("Height") or 0

    @property
    def bits(self) -> int | None:
        return 1 if self.flag("ImageMask") else self.integer("BitsPerComponent")

    @property
    def filters(self) -> list[str]:
        found = _FILTERS.search(self.dictionary)
        return re.findall(r"\w+", found[1].decode("latin-1")) if found else []

    @property
    def refers_to_parameters(self) -> bool:
        """Whether anything that its decoder needs is kept in another object."""
        return _PARAMETER_REFERENCE.search(self.dictionary) is not None

    def data(self, content: Content) -> bytes:
        return content[self.start : self.end]


class PictureStreams:
    def __init__(self, file: PagedFile) -> None:
        self._by_number: dict[int, Stream] = {}
        with content_of(file) as content:
            for found in _PICTURE.finditer(content):
                earliest = max(0, found.start() - _DICTIONARY_BYTES)
                keyword = content.rfind(b"obj", earliest, found.start())
                opening = _OPENING.search(content, max(0, keyword - _OPENING_BYTES), keyword + 3)
                data = _DATA.search(content, found.end(), found.end() + _DICTIONARY_BYTES)
                if opening and data:  # An edited file has an object's newest version last.
                    end = max(data.end(), content.find(b"endstream", data.end()))
                    self._by_number[int(opening[1])] = Stream(content[opening.end() : data.start()], data.end(), end)
            self._by_data: dict[int, list[Stream]] = defaultdict(list)
            self._by_size: dict[tuple[int, int], list[Stream]] = defaultdict(list)
            for stream in self._by_number.values():
                self._by_data[_digest(stream.data(content))].append(stream)
                self._by_size[stream.size].append(stream)

    def with_data(self, data: bytes, size: tuple[int, int]) -> list[Stream]:
        """There are none in an encrypted file."""
        alike = self._by_data.get(_digest(data), [])[:_MOST_ALIKE]
        return [each for each in alike if each.size[0] in (size[0], 0) and each.size[1] in (size[1], 0)]

    def with_size(self, size: tuple[int, int]) -> list[Stream]:
        return self._by_size.get(size, [])[:_MOST_ALIKE]

    def mask_of(self, stream: Stream) -> Stream | None:
        found = _MASK.search(stream.dictionary)
        return self._by_number.get(int(found[1])) if found else None


def _digest(data: bytes) -> int:
    return zlib.crc32(data.rstrip())


picture_streams = Remembered(PictureStreams)
