"""Take the table that a review saves into a run, whose result then keeps it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from capsserve.evaluation.datasets import DataError
from capsserve.evaluation.label_files import NUMBER, LabelledPicture, read_label_table
from capsserve.evaluation.label_values import agrees
from capsserve.reading.options import ReadOptions
from capsserve.review.corrections import Correction, correct, find_item
from capsserve.review.items import items_of

from .entries import Record
from .formats import doubtful_below
from .progress import Progress


def take_corrections(table: Path, progress: Progress, options: ReadOptions) -> tuple[int, list[str]]:
    """How many answers it checks or changes, and what is left out of it. All of it is taken, or none."""
    given = read_label_table(table, options.template.field_names if options.template else (), with_cells=True)
    pages: dict[tuple[str, int], list[LabelledPicture]] = defaultdict(list)
    for label in given.labels:
        pages[label.name, label.page or 1].append(label)
    taken, strangers = [], []
    for path, record in progress.records():
        page = items_of(record, options.template)
        for label in pages.pop((record["source"], record.get("page") or 1), ()):
            box = list(label.box) if label.box else None
            if (item := find_item(page, label.field or NUMBER, box)) is None:
                strangers += [label] * bool(label.text)
                continue
            # A spreadsheet drops the zeros of what nobody has touched.
            text = item.text if label.value and agrees(label.value, item.text) else label.text
            was_corrected = any(each[:2] == (item.field, box) for each in progress.corrections_of(path))
            if text != item.text or item.confidence < doubtful_below(options) or was_corrected:
                taken.append((path, Correction(item.field, box, text)))
    if strangers := [*strangers, *(labels[0] for labels in pages.values())]:
        raise DataError(
            f"{table} is not of this run, which has no answer for {strangers[0].title}: nothing was changed"
        )
    progress.add_corrections(taken)
    return len(taken), given.skipped


def corrected(
    records: Iterator[tuple[str, Record]], progress: Progress, options: ReadOptions, labels: tuple[str, ...]
) -> Iterator[tuple[str, Record]]:
    has_any = progress.has_corrections()
    for path, record in records:
        if has_any and (own := progress.corrections_of(path)):
            correct(record, own, options.template, labels)
        yield path, record
