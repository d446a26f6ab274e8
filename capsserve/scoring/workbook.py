"""Write a table as an Excel workbook, whose cells keep their types."""

from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

_SHEET_ROWS = 2**20 - 1  # Excel's limit, less the header.
_CELL_CHARACTERS = 32_767  # Excel's limit too. A full page's text may pass it.
_LONG_CELLS = "Long cells"
_FIRST_DATE = date(1900, 3, 1)  # Excel has no earlier ones that it counts right.
_DOUBTFUL = {"bg_color": "#FFE699"}
_NUMBER_FORMATS = {str: "@", date: "yyyy-mm-dd", float: "General"}


class Cell(NamedTuple):
    value: str | float | date | None
    doubtful: bool = False


def write_workbook(file: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Text is always written as text, so it keeps its leading zeros and is never a formula."""
    book = xlsxwriter.Workbook(file, {"constant_memory": True})
    styles = {
        (kind, doubtful): book.add_format({"num_format": layout} | (_DOUBTFUL if doubtful else {}))
        for kind, layout in _NUMBER_FORMATS.items()
        for doubtful in (False, True)
    }
    bold, long_cells = book.add_format({"bold": True}), 0
    for index, cells in enumerate(rows):
        if (row := index % _SHEET_ROWS + 1) == 1:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 1)
            for column, name in enumerate(header):
                sheet.set_column(column, column, max(12 if column else 28, len(name) + 2))
                sheet.write_string(0, column, name, bold)
        for column, (value, doubtful) in enumerate(cells):
            if value is None or value == "":
                sheet.write_blank(row, column, None, styles[str, doubtful])
            elif isinstance(value, int | float):
                sheet.write_number(row, column, value, styles[float, doubtful])
            elif isinstance(value, date) and value >= _FIRST_DATE:
                sheet.write_datetime(row, column, value, styles[date, doubtful])
            elif len(text := str(value)) <= _CELL_CHARACTERS:
                sheet.write_string(row, column, text, styles[str, doubtful])
            else:
                overflow = book.get_worksheet_by_name(_LONG_CELLS) or book.add_worksheet(_LONG_CELLS)
                for place, start in enumerate(range(0, len(text), _CELL_CHARACTERS)):
                    overflow.write_string(long_cells, place, text[start : start + _CELL_CHARACTERS], styles[str, False])
                long_cells += 1
                sheet.write_string(row, column, f"see row {long_cells} of {_LONG_CELLS}", styles[str, doubtful])
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
