"""A file of pages, given by its content or its path."""

import functools
import io
import mmap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

PagedFile = bytes | Path  # A path is never read into memory, so its file may have any size.
Content = bytes | mmap.mmap
Index = TypeVar("Index")

_REMEMBERED_FILES = 32


def identity(file: PagedFile) -> Hashable:
    """Changes when the file does. It keeps no content alive, and Python hashes a `bytes` object only once."""
    if isinstance(file, bytes):
        return len(file), hash(file)
    status = file.stat()
    return str(file.absolute()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def size_of(file: PagedFile) -> int:
    return len(file) if isinstance(file, bytes) else file.stat().st_size


def stream_of(file: PagedFile) -> BinaryIO:
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


@contextmanager
def content_of(file: PagedFile) -> Iterator[Content]:
    if isinstance(file, bytes):
        yield file
    else:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield content


class Remembered(Generic[Index]):
    """An index of each recent file, so that opening all of its pages, one by one, reads it once."""

    def __init__(self, index: Callable[[PagedFile], Index]) -> None:
        self._index = index
        # Unlike a lock of ours, this cache is safe across a fork.
        self._slot: Callable[[Hashable], list[Index]] = functools.lru_cache(_REMEMBERED_FILES)(lambda _: [])

    def __call__(self, file: PagedFile) -> Index:
        slot = self._slot(identity(file))
        if not slot:
            slot.append(self._index(file))
        return slot[0]
