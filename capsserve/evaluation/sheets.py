"""The rows of a CSV file or an Excel workbook, as text."""

import csv
import io
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

from .datasets import DataError

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_KEPT_DIGITS = 15  # Of a number in a spreadsheet.


class Stored(str):
    """A cell that a workbook holds as a number or a date, and not as it was typed."""


class Row(NamedTuple):
    place: str  # For messages.
    cells: list[str]


def read_sheets(path: Path) -> list[Iterator[Row]]:
    """The sheets of a workbook; or a CSV file as each delimiter splits it, of which one has the header."""
    if path.suffix.lower() in (".xls", ".ods"):
        raise DataError(f"{path} is in a format that is not read: save it as .xlsx or as CSV UTF-8")
    try:
        content = path.expanduser().read_bytes()
        if is_workbook(path):
            return _workbook_sheets(path, content)
        return [_csv_rows(path, content.decode("utf-8-sig"), delimiter) for delimiter in ",;\t"]
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _csv_rows(path: Path, content: str, delimiter: str) -> Iterator[Row]:
    rows = csv.reader(io.StringIO(content, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in rows:
            yield Row(f"line {rows.line_num}", [_unescaped(cell) for cell in cells])
    except csv.Error as error:
        raise DataError(f"{path}, line {rows.line_num}, is not CSV: {error}") from None


def _unescaped(cell: str) -> str:
    """A leading apostrophe, or ="...", is how a CSV file keeps a cell as text."""
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


def _workbook_sheets(path: Path, content: bytes) -> list[Iterator[Row]]:
    from openpyxl import load_workbook

    try:
        # The values of formulas are in the first. A workbook that no spreadsheet has saved holds none.
        values, formulas = (load_workbook(io.BytesIO(content), data_only=only) for only in (True, False))
    except (BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise DataError(f"{path} is damaged, has a password or is no Excel workbook: {error}") from None

    def rows(sheet: Any) -> Iterator[Row]:
        for number, (cells, typed) in enumerate(zip(sheet.rows, formulas[sheet.title].values, strict=True), 1):
            yield Row(f"sheet {sheet.title}, row {number}", list(map(_cell_text, cells, typed)))

    return [rows(sheet) for sheet in values.worksheets]


def _cell_text(cell: Any, typed: object) -> str:
    value, layout = cell.value, cell.number_format.lower()
    if value is None:
        return "#FORMULA" if typed and cell.data_type != "str" else ""
    if isinstance(value, str | bool):
        return _unescaped(str(value))
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date):
        # A spreadsheet makes up the year of 5/10, and the day of 10/2026.
        is_whole = "d" in layout and "y" in layout
        return Stored(value.isoformat() if is_whole else f"{value:%d-%b}")
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return Stored(f"{minutes // 60}:{minutes % 60:02}:{seconds:02}")
    if abs(value) >= 10**_KEPT_DIGITS:
        return Stored(f"{value:.5E}")
    percent = "%" in layout
    return Stored(f"{Decimal(f'{value * (100 if percent else 1):.{_KEPT_DIGITS}g}'):f}{'%' * percent}")
