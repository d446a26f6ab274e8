"""A PNG file that a command draws. It carries its own checksum, by which a later run knows that it may replace it."""

import hashlib
import io
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import putchunk

from capsserve.atomic import write_atomically
from capsserve.errors import CapsserveError, UsageError

_END_BYTES = 12  # The chunk that closes every PNG file.


class PngFile:
    """Make one before the work, so that a refusal costs none."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        if path.suffix.lower() != ".png" or path.is_dir():
            raise UsageError(f"cannot write the picture to {path}: give a file name that ends in .png")
        self._path, self._overwrite = path, overwrite
        self._refuse_to_replace()

    def save(self, image: Image.Image) -> None:
        image.save(buffer := io.BytesIO(), "PNG")
        body = buffer.getvalue()[:-_END_BYTES]
        self._refuse_to_replace()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path, body + _sealed_end(body))

    def _refuse_to_replace(self) -> None:
        if self._path.exists() and not (self._overwrite or (self._path.is_file() and _is_sealed(self._path))):
            raise CapsserveError(
                f"{self._path} already exists, and is not as capsserve drew it: choose another name, or add --overwrite"
            )


def _is_sealed(path: Path) -> bool:
    content, length = path.read_bytes(), len(_sealed_end(b""))
    return content[-length:] == _sealed_end(content[:-length])


def _sealed_end(body: bytes) -> bytes:
    end = io.BytesIO()
    putchunk(end, b"tEXt", b"capsserve-sha256\0", hashlib.sha256(body).hexdigest().encode())
    putchunk(end, b"IEND")
    return end.getvalue()
