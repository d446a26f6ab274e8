"""What a report lists for review: every page's answers, and which of them are the most doubtful."""

import heapq
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from capsserve.reading.options import ReadOptions
from capsserve.review.items import items_of

from . import s3
from .destination import Destination
from .entries import Record, as_text, file_and_page
from .formats import doubtful_below
from .listing import locate

_MOST_DOUBTS = 1000  # Each has a crop in the report.


class Doubt(NamedTuple):
    sureness: float  # Negative, so that a heap drops the surest.
    page: int
    item: int
    path: str
    record: Record


@dataclass(frozen=True)
class Review:
    pages: list[Record]  # As the review's script takes them.
    doubts: list[Doubt]
    unlisted: int  # Further doubts, which are only marked in the table.
    threshold: float


def gather_review(
    records: Iterable[tuple[str, Record]], root: str, report: Destination, options: ReadOptions
) -> Review:
    threshold, pages, doubts, count = doubtful_below(options), list[Record](), list[Doubt](), 0
    for path, record in records:
        page = items_of(record, options.template)
        for index, item in enumerate(page.items):
            if item.confidence < threshold:
                (heapq.heappush if len(doubts) < _MOST_DOUBTS else heapq.heappushpop)(
                    doubts, Doubt(-item.confidence, -len(pages), -index, path, record)
                )
                count += 1
        location = as_text(_seen_from(report, locate(root, file_and_page(path)[0])))
        about = {"source": record["source"], "page": record.get("page"), "error": record["error"], "path": location}
        pages.append(about | {"items": [item.to_dict() for item in page.items], "grids": page.grids, "sums": page.sums})
    listed = [doubt._replace(page=-doubt.page, item=-doubt.item) for doubt in doubts]
    return Review(pages, listed, count - len(doubts), threshold)


def _seen_from(report: Destination, location: str) -> str:
    """A report is passed around, so it holds no absolute path. The page makes one when it saves the table."""
    if s3.is_url(location):
        return location
    with suppress(ValueError):  # On another drive.
        return "" if report.remote else PurePath(os.path.relpath(location, PurePath(report.location).parent)).as_posix()
    return ""
