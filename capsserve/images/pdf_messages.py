"""What passes between `pdf` and its child processes."""

import pickle
import struct
from collections.abc import Hashable
from typing import IO, Any, Literal, NamedTuple

from .paged_files import PagedFile
from .settings import Limits

Task = Literal["count", "measure", "draw"]
OUT_OF_TIME, OUT_OF_MEMORY = 70, 71  # A child's exit statuses.

_LENGTH = struct.Struct("<Q")


class PdfOrder(NamedTuple):
    task: Task
    identity: Hashable
    number: int
    limits: Limits
    file: PagedFile | None = None  # Sent only after the child has answered None, so once for all its pages.


class Answer(NamedTuple):
    value: Any = None  # Of a drawing: its mode, width and height. Its bare pixels follow.
    error: tuple[str, str] | None = None  # Code and cause.
    retires: bool = False


def send(pipe: IO[bytes], message: object) -> None:
    data = pickle.dumps(message)
    write(pipe, _LENGTH.pack(len(data)))
    write(pipe, data)


def receive(pipe: IO[bytes]) -> Any:
    (length,) = _LENGTH.unpack(fill(pipe, bytearray(_LENGTH.size)))
    return pickle.loads(fill(pipe, bytearray(length)))


def write(pipe: IO[bytes], data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[pipe.write(left) :]


def fill(pipe: Any, buffer: bytearray) -> bytearray:
    left = memoryview(buffer)
    while left:
        if not (count := pipe.readinto(left)):
            raise EOFError
        left = left[count:]
    return buffer
