"""Tell whether a result or a report is as it was written, when its progress file holds no checksums."""

import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import orjson

from .entries import file_and_page
from .formats import TableWriter
from .progress import Progress

_REPORT_HEAD_BYTES = 1024


def has_pages(progress: Progress) -> bool:
    return any(file_and_page(path)[1] for path, _ in progress.records())


def is_report(file: Path) -> bool:
    with file.open("rb") as stream:
        head = stream.read(_REPORT_HEAD_BYTES)
    return head.startswith(b"<!doctype html>") and b"'\">\n<title>Scores for " in head


def holds_stored_rows(file: Path, extension: str, progress: Progress, write_table: TableWriter) -> bool:
    """Today's table may have more columns, and that of an unfinished run more rows."""
    with tempfile.TemporaryDirectory(prefix="capsserve-") as folder:
        write_table(expected := Path(folder, "table"), (record for _, record in progress.records()))
        stored, may_skip = _rows(expected, extension), progress.is_unfinished()
        try:
            for row in _rows(file, extension):
                if not (any(_within(row, each) for each in stored) if may_skip else _within(row, next(stored, None))):
                    return False
        except (ValueError, KeyError, csv.Error, BadZipFile):
            return False
        return may_skip or next(stored, None) is None


def _rows(file: Path, extension: str) -> Iterator[Any]:
    if extension == ".csv":
        with file.open(encoding="utf-8", newline="") as text:
            yield from csv.DictReader(text)
        return
    with file.open("rb") as stream:
        if extension == ".jsonl":
            yield from map(orjson.loads, stream)
        elif extension == ".parquet":
            from pyarrow import parquet

            yield from (row for batch in parquet.ParquetFile(stream).iter_batches() for row in batch.to_pylist())
        else:
            from openpyxl import load_workbook

            book = load_workbook(stream, read_only=True)
            if book.properties.modified != book.properties.created:  # Colours and notes are changes too.
                raise ValueError("a spreadsheet has saved it")
            for cells in (sheet.iter_rows(values_only=True) for sheet in book):
                header = next(cells, ())
                yield from (dict(zip(header, row, strict=False)) for row in cells)


def _within(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and _within(value, new[key]) for key, value in old.items())
    return bool(old == new)
