"""The doubtful fields of a result, and the table in which a person corrects them."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from capsserve.evaluation.label_files import LOCATION, NOT_CHECKED, NUMBER, checked_column
from capsserve.reading.options import ReadOptions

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


def gather_review(records: Iterable[tuple[str, Record]], root: str, options: ReadOptions) -> Review:
    fields = options.template.field_names if options.template else [NUMBER]
    header = ["source", "page"]
    for field in fields:
        header += [field, checked_column(field)]
    threshold, rows, doubts, count = doubtful_below(options), list[list[str]](), list[Doubt](), 0
    for path, record in records:
        cells = [record["source"], str(record.get("page", ""))]
        for field in fields:
            answer = record.get("fields", {}).get(field, record)
            confidence = answer["confidence"] or 0.0
            if doubtful := not record["error"] and confidence < threshold:
                bisect.insort(doubts, Doubt(confidence, len(rows), len(cells), path, answer))
                del doubts[_MOST_DOUBTS:]
                count += 1
            cells += [answer.get("text") or "", NOT_CHECKED if doubtful else ""]
        error = record["error"]["code"] if record["error"] else ""
        rows.append([*cells, error, as_text(locate(root, file_and_page(path)[0]))])
    return Review([*header, "error", LOCATION], rows, doubts, count - len(doubts), threshold)
