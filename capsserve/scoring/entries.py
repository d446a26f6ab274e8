"""The units of a run: an image to score, and the row that it gets."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from capsserve.prediction import Prediction

Record = dict[str, Any]  # `Prediction.to_dict()`.


class Entry(NamedTuple):
    path: str  # Relative to the folder, with forward slashes; absolute if it came from a list. Unique in a run.
    source: str  # What the result calls it.
    size: int = 0
    modified: int = 0  # Nanoseconds. With `size`, this tells a resumed run that a file has changed.
    problem: str | None = None  # Why it cannot be opened, if listing already found that out.


class ResultRow(NamedTuple):
    path: str
    error_code: str | None
    prediction: bytes  # JSON.

    @classmethod
    def of(cls, entry: Entry, prediction: Prediction) -> "ResultRow":
        return cls(entry.path, prediction.error.code if prediction.error else None, orjson.dumps(prediction.to_dict()))


def as_text(name: str) -> str:
    """A file name as valid Unicode, which every table format needs: an undecodable byte is spelled `\\xff`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def in_groups(entries: Iterable[Entry], max_files: int, max_bytes: int) -> Iterator[list[Entry]]:
    """Bounding the bytes too keeps a group of photos about as quick as a group of small files."""
    group: list[Entry] = []
    size = 0
    for entry in entries:
        group.append(entry)
        size += entry.size
        if len(group) == max_files or size >= max_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group
