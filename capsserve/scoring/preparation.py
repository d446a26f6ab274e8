"""What decides a row beside its picture, its options and the named model."""

import functools
import hashlib
from pathlib import Path

from capsserve.bundle import MANIFEST_FILE, PRETRAINED
from capsserve.model import FINDER, LINE_READER

# Raise it when a picture may get another answer: with the code that reads it, the finder or the line reader.
# `--resume` then reads every picture again.
PREPARATION_VERSION = 3

# The SHA-256 of the manifests that earlier releases shipped. Their runs go on with what ships under that name now.
RELEASED_MANIFESTS = {
    "a8531f9c327b37784c18e54d5ab019964536bdc5377f36e1a82ffe5d75519800",  # digits
    "c0fe9b1cc19102b0241aa3f2d2b3cbb371cb2e238bc0277300e3b6888ef4aad0",  # digits
    "79f9987999275bd80fc1006f552036948d0c321ce9c500665ea53a7561fc16fa",  # numbers
}

_CORE = Path(__file__).parents[1]


@functools.cache
def preparation_digest() -> str:
    """Of that code and those networks. Ray's workers must have the very ones that the driver has."""
    code = sorted(path for package in ("images", "reading") for path in (_CORE / package).rglob("*.py"))
    files = [*code, *(PRETRAINED / name / MANIFEST_FILE for name in (FINDER, LINE_READER))]
    return hashlib.sha256("".join(path.read_text("utf-8") for path in files).encode()).hexdigest()
