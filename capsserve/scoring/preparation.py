"""What decides a row beside its picture, its options and the named model."""

import functools
import hashlib
from pathlib import Path

from capsserve.bundle import MANIFEST_FILE, PRETRAINED
from capsserve.model import FINDER, LINE_READER

_CORE = Path(__file__).parents[1]


@functools.cache
def preparation_digest() -> str:
    """Of the code that prepares and reads pictures, and of the two networks that it uses. Nobody has to renumber it."""
    code = sorted(path for package in ("images", "reading") for path in (_CORE / package).glob("*.py"))
    files = [*code, *(PRETRAINED / name / MANIFEST_FILE for name in (FINDER, LINE_READER))]
    return hashlib.sha256("".join(path.read_text("utf-8") for path in files).encode()).hexdigest()
