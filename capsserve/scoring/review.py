"""The doubtful fields of a result, and the table in which a person corrects them."""

import bisect
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from capsserve.evaluation.label_files import LOCATION, NOT_CHECKED, NUMBER, as_read_column, checked_column
from capsserve.reading.options import ReadOptions

from . import s3
from .destination import Destination
from .entries import Record, as_text, file_and_page
from .listing import locate
from .tables import doubtful_below

_MOST_DOUBTS = 1000  # Each has a crop in the report.


class Doubt(NamedTuple):
    confidence: float
    row: int
    column: int  # Of its text. The next one says whether it was checked.
    path: str
    answer: Record


@dataclass(frozen=True)
class Review:
    header: list[str]
    rows: list[list[str]]
    doubts: list[Doubt]  # The worst first.
    unlisted: int  # Further doubts, which are only marked in the table.
    threshold: float


def gather_review(
    records: Iterable[tuple[str, Record]], root: str, report: Destination, options: ReadOptions
) -> Review:
    fields = options.template.field_names if options.template else [NUMBER]
    header = ["source", "page"]
    for field in fields:
        header += [field, checked_column(field)]
    threshold, rows, doubts, count = doubtful_below(options), list[list[str]](), list[Doubt](), 0
    for path, record in records:
        if record.get("kind") == "page":  # It has no one text that could be a label.
            continue
        cells, as_read = [record["source"], str(record.get("page", ""))], []
        for field in fields:
            answer = record.get("fields", {}).get(field, record)
            confidence = answer["confidence"] or 0.0
            if doubtful := not record["error"] and confidence < threshold:
                bisect.insort(doubts, Doubt(confidence, len(rows), len(cells), path, answer))
                del doubts[_MOST_DOUBTS:]
                count += 1
            cells += [answer.get("text") or "", NOT_CHECKED if doubtful else ""]
            as_read.append(cells[-2] if doubtful else "")
        error = record["error"]["code"] if record["error"] else ""
        rows.append([*cells, error, as_text(_seen_from(report, locate(root, file_and_page(path)[0]))), *as_read])
    header += ["error", LOCATION, *map(as_read_column, fields)]
    return Review(header, rows, doubts, count - len(doubts), threshold)


def _seen_from(report: Destination, location: str) -> str:
    """A report is passed around, so it holds no absolute path. The page makes one when it saves the table."""
    if s3.is_url(location):
        return location
    with suppress(ValueError):  # On another drive.
        return "" if report.remote else PurePath(os.path.relpath(location, PurePath(report.location).parent)).as_posix()
    return ""
