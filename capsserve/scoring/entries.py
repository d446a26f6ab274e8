"""The units of a run: an image to score, and the row that it gets."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import orjson

from capsserve.prediction import Prediction
from capsserve.review.items import Record as Record

STORAGE_FAILURE = "cannot be read from S3"  # In the message of an `unreadable_file` that is no fault of the file.
_COMPRESSION, _PAGE_BYTES = 64, 4 * 2**20  # A scan's small file may hold a full page, whose writing stays in memory.
_BEFORE_PAGE = "\0"  # No file name holds it, and it sorts a file's pages together.


class Entry(NamedTuple):
    # Relative to the folder, with forward slashes; absolute if it came from a list. With its page, unique in a run.
    path: str
    source: str  # What the result calls it.
    size: int = 0
    modified: int = 0  # Nanoseconds. With `size`, this tells a resumed run that a file has changed.
    problem: str | None = None  # Why it cannot be opened, if listing already found that out.
    error_code: str = "unreadable_file"  # Of that problem.

    def on_page(self, number: int) -> "Entry":
        return self._replace(path=f"{self.path}{_BEFORE_PAGE}{number:04}")


def file_and_page(path: str) -> tuple[str, int | None]:
    """Of an entry's path."""
    file, _, page = path.partition(_BEFORE_PAGE)
    return file, int(page) if page else None


class ResultRow(NamedTuple):
    path: str
    error_code: str | None
    prediction: bytes  # JSON.

    @property
    def is_storage_error(self) -> bool:
        return self.error_code == "unreadable_file" and STORAGE_FAILURE.encode() in self.prediction

    @classmethod
    def of(cls, entry: Entry, prediction: Prediction) -> "ResultRow":
        if page := file_and_page(entry.path)[1]:
            prediction = replace(prediction, page=page)
        return cls(entry.path, prediction.error.code if prediction.error else None, orjson.dumps(prediction.to_dict()))


def as_text(name: str) -> str:
    """A file name as valid Unicode, which every table format needs: an undecodable byte is spelled `\\xff`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def in_groups(entries: Iterable[Entry], max_files: int, max_bytes: int) -> Iterator[list[Entry]]:
    """Bounding the bytes too keeps a group of photos or of pages about as quick, and as small, as one of digits."""
    group: list[Entry] = []
    size = 0
    for entry in entries:
        group.append(entry)
        size += max(entry.size, min(_COMPRESSION * entry.size, _PAGE_BYTES))
        if len(group) == max_files or size >= max_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group
