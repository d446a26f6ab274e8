"""Read a list of paths as `find`, a text editor, PowerShell or a spreadsheet writes it."""

import codecs
import functools
import os
import re
from collections.abc import Iterator

from capsserve.errors import UsageError
from capsserve.images.files import HEADER_BYTES, image_format

from . import s3


def listed_paths(content: bytes) -> Iterator[tuple[str, str]]:
    """Each path as the list gives it, and as an absolute path that is the same however it was spelled."""
    if image_format(content[:HEADER_BYTES]):
        raise UsageError("standard input holds an image, not a list of paths: read one with capsserve predict -")
    real_folder = functools.lru_cache(maxsize=1024)(os.path.realpath)
    text = _decode(content)
    for line in re.finditer(r"[^\0]+" if "\0" in text else r"[^\r\n]+", text):
        given = _meant(line[0])
        if s3.is_url(given):
            yield given, given
        elif given:
            folder, name = os.path.split(given)
            yield given, os.path.join(real_folder(folder), name)  # noqa: PTH118 - far quicker than a Path.


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    return os.fsdecode(content.removeprefix(codecs.BOM_UTF8))


def _meant(line: str) -> str:
    """Any of these characters can be part of a name, so the line is tidied only if no file has it as it stands."""
    if os.path.lexists(line):
        return line
    tidy = line.strip().strip("\ufeff")
    if len(tidy) > 1 and tidy[0] == tidy[-1] and tidy[0] in "\"'":
        tidy = tidy[1:-1].replace('""', '"')
    return tidy
