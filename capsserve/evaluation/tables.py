"""Measure how tables are read: the cells that are right, and in their place."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from capsserve.images.notices import SURE
from capsserve.prediction import Cell, Table
from capsserve.reading.alphabet import DIGITS, SIGNS, has_figures
from capsserve.recognizer import Recognizer
from capsserve.scoring.listing import named_as_image

from .datasets import DataError
from .progress_bar import with_progress
from .sheets import read_sheets

_MISSING = Cell("", None, 0.0, [], [])
_SLACK = 2  # Rows or columns by which the truth may reach beyond the table that was found.


class CellReading(NamedTuple):
    page: str
    row: int  # From 1, in the truth.
    column: int
    truth: str
    cell: Cell

    @property
    def is_number(self) -> bool:
        return has_figures(self.truth) and set(self.truth) <= {*DIGITS, *SIGNS}

    @property
    def right(self) -> bool:
        """Words are right where they give no number."""
        return self.cell.text == (self.truth if self.is_number else "") and self.cell is not _MISSING


@dataclass(frozen=True)
class TableResult:
    readings: list[CellReading]
    skipped: list[str]

    def shares(self) -> dict[str, tuple[int, int]]:
        """Each measure's count, and what that is out of."""
        numbers = [each for each in self.readings if each.is_number]
        empty = [each for each in self.readings if not each.truth]
        return {
            "numbers_right": (sum(each.right for each in numbers), len(numbers)),
            "cells_right": (sum(each.right for each in self.readings), len(self.readings)),
            "numbers_sure": (sum(each.cell.confidence >= SURE for each in numbers), len(numbers)),
            "empty_and_sure": (sum(each.right and each.cell.confidence >= SURE for each in empty), len(empty)),
            "wrong_and_sure": (sum(each.cell.confidence >= SURE for each in self.mistakes), len(self.readings)),
        }

    @property
    def mistakes(self) -> list[CellReading]:
        """The most confident first."""
        return sorted((each for each in self.readings if not each.right), key=lambda each: -each.cell.confidence)

    def to_dict(self) -> dict[str, Any]:
        shares = {name: count / total if total else None for name, (count, total) in self.shares().items()}
        mistakes = [
            {
                "source": page,
                "row": row,
                "column": column,
                "truth": truth,
                "text": cell.text,
                "confidence": cell.confidence,
            }
            for page, row, column, truth, cell in self.mistakes
        ]
        return {
            "pages": len({each.page for each in self.readings}),
            "cells": len(self.readings),
            **shares,
            "mistakes": mistakes,
        }


def pages_with_tables(folder: Path) -> list[Path]:
    """The pictures that have a CSV file of their name beside them."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [each for each in files if named_as_image(os.fspath(each)) and each.with_suffix(".csv").is_file()]


def measure_tables(model: Recognizer, pages: Sequence[Path]) -> TableResult:
    readings, skipped = [], []
    for page in with_progress(pages, len(pages), "testing"):
        truth, answer = read_cells(page.with_suffix(".csv")), model.predict(page)
        if answer.error:
            skipped.append(answer.error.message)
        else:
            tables = [table for each in answer.pages or [answer] for table in each.tables or ()]
            readings += compare_cells(page.name, truth, tables)
    if not readings:
        raise DataError(f"none of the pages can be measured: {skipped[0] if skipped else 'their tables are empty'}")
    return TableResult(readings, skipped)


def read_cells(path: Path) -> list[list[str]]:
    """With the delimiter that gives the most even rows. A comma may be a decimal mark, so it comes last."""
    splits = [[row.cells for row in rows if row.cells] for rows in read_sheets(path)]
    rows = next((rows for rows in splits[:0:-1] if rows and min(map(len, rows)) > 1), splits[0])
    width = max(map(len, rows), default=0)
    return [[cell.replace(" ", "") for cell in row] + [""] * (width - len(row)) for row in rows]


def compare_cells(page: str, truth: list[list[str]], tables: Sequence[Table]) -> list[CellReading]:
    """The truth may be a part of a table, so it is laid over each where the most cells agree."""
    _, rows, top, left = max(
        (fit for table in tables for fit in _fits(truth, table)), key=lambda fit: fit[0], default=(0, [], 0, 0)
    )

    def at(row: int, column: int) -> Cell:
        return rows[row][column] if 0 <= row < len(rows) and 0 <= column < len(rows[0]) else _MISSING

    return [
        CellReading(page, row + 1, column + 1, text, at(top + row, left + column))
        for row, texts in enumerate(truth)
        for column, text in enumerate(texts)
    ]


def _fits(truth: list[list[str]], table: Table) -> Iterator[tuple[float, list[list[Cell]], int, int]]:
    if not truth:
        return
    wanted = np.array(truth)
    spare = np.maximum(np.subtract(wanted.shape, (len(table.rows), len(table.rows[0]))), 0) + _SLACK
    texts = np.pad(
        [[cell.text for cell in row] for row in table.rows], [(each, each) for each in spare], constant_values="?"
    )
    windows = np.lib.stride_tricks.sliding_window_view(texts, wanted.shape)
    for top, line in enumerate(windows):
        agreeing = ((line == wanted) * np.where(wanted == "", 0.01, 1)).sum(axis=(1, 2))
        yield float(agreeing.max()), table.rows, top - spare[0], int(agreeing.argmax()) - spare[1]
