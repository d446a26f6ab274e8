"""The rows of files that a resumed run no longer finds. Those of a renamed file go, and the others are marked."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from . import s3
from .entries import Record, file_and_page
from .progress import Progress, ScoredFile

_GONE = {"code": "file_gone", "message": "the file is no longer there: this row is from an earlier run"}
_PROSE = ("source", "message")  # They may hold the file's name.
_ROUNDING = 1e-3  # Between two readings of one picture.


def forget_renamed(progress: Progress, root: str) -> None:
    """A renamed file keeps its size and time. So do many files from one archive, which their answers tell apart."""
    arrivals: dict[tuple[int, int], list[ScoredFile]] = defaultdict(list)
    for file in progress.arrivals():
        arrivals[file.size, file.modified].append(file)
    for old in progress.unlisted_files() if arrivals else ():
        twins = arrivals[old.size, old.modified]
        if _is_gone(old.path, root) and (new := next((new for new in twins if _is_same(old, new, progress)), None)):
            twins.remove(new)
            progress.forget(old.path, new.path)


def marked_records(progress: Progress, root: str) -> Iterator[tuple[str, Record]]:
    gone = {file.path for file in progress.unlisted_files() if _is_gone(file.path, root)}
    for path, record in progress.records():
        is_gone = gone and file_and_page(path)[0] in gone
        yield path, record | {"warnings": [*record["warnings"], _GONE]} if is_gone else record


def _is_gone(unlisted: str, root: str) -> bool:
    """A list of paths need not name the files that earlier lists named."""
    return bool(root) or not (s3.is_url(unlisted) or os.path.lexists(unlisted))


def _is_same(old: ScoredFile, new: ScoredFile, progress: Progress) -> bool:
    if old.outdated:  # Its answers cannot be compared. Archives and S3 keep whole seconds, and disks finer times.
        return old.modified % 10**9 != 0
    pages = progress.pages_of(new.path)
    return all(_alike(record, pages.get(page)) for page, record in progress.pages_of(old.path).items())


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_alike(value, other.get(key)) for key, value in one.items() if key not in _PROSE)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, abs_tol=_ROUNDING)
    return bool(one == other)
