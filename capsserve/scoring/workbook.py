"""Write tables as an Excel workbook, whose cells keep their types."""

import io
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple

import xlsxwriter
from PIL import Image
from xlsxwriter.exceptions import FileCreateError

Mark = Literal["doubtful", "broken"]  # The second is for a sum.

_SHEET_ROWS = 2**20 - 1  # Excel's limit, less the header.
_CELL_CHARACTERS = 32_767  # Excel's limit too. A full page's text may pass it.
_LONG_CELLS = "Long cells"
_FIRST_DATE = date(1900, 3, 1)  # Excel has no earlier ones that it counts right.
_COLOURS: dict[Mark | None, dict[str, str]] = {
    None: {},
    "doubtful": {"bg_color": "#FFE699"},
    "broken": {"bg_color": "#F8B4AE"},
}
_NUMBER_FORMATS = {str: "@", date: "yyyy-mm-dd", float: "General"}
_PICTURE_ROW, _CHARACTER_WIDTH = 30, 7  # In pixels.


class Cell(NamedTuple):
    value: str | bool | float | date | None
    mark: Mark | None = None
    picture: bytes | None = None  # A PNG or JPEG file, shown in the cell.


class Sheet(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Cell]]


def write_workbook(file: Path, sheets: Sequence[Sheet]) -> None:
    """Text is always written as text, so it keeps its leading zeros and is never a formula."""
    book = _Book(file)
    for header, rows in sheets:
        for index, cells in enumerate(rows):
            if (row := index % _SHEET_ROWS + 1) == 1:
                book.start_sheet(header)
            book.write_row(row, cells)
    book.close()


class _Book:
    def __init__(self, file: Path) -> None:
        self._book = xlsxwriter.Workbook(file, {"constant_memory": True})
        self._styles = {
            (kind, mark): self._book.add_format({"num_format": layout} | colour)
            for kind, layout in _NUMBER_FORMATS.items()
            for mark, colour in _COLOURS.items()
        }
        self._bold, self._long_cells = self._book.add_format({"bold": True}), 0

    def start_sheet(self, header: Sequence[str]) -> None:
        self._sheet: Any = self._book.add_worksheet()
        self._sheet.freeze_panes(1, 1)
        self._widths = [max(12 if column else 28, len(name) + 2) for column, name in enumerate(header)]
        for column, name in enumerate(header):
            self._sheet.set_column(column, column, self._widths[column])
            self._sheet.write_string(0, column, name, self._bold)

    def write_row(self, row: int, cells: Sequence[Cell]) -> None:
        sheet = self._sheet
        if any(cell.picture for cell in cells):
            sheet.set_row_pixels(row, _PICTURE_ROW)
        for column, (value, mark, picture) in enumerate(cells):
            if picture:
                self._show(row, column, picture)
            if value is None or value == "":
                sheet.write_blank(row, column, None, self._styles[str, mark])
            elif isinstance(value, bool):
                sheet.write_boolean(row, column, value, self._styles[float, mark])
            elif isinstance(value, int | float):
                sheet.write_number(row, column, value, self._styles[float, mark])
            elif isinstance(value, date) and value >= _FIRST_DATE:
                sheet.write_datetime(row, column, value, self._styles[date, mark])
            else:
                sheet.write_string(row, column, self._fitted(str(value)), self._styles[str, mark])

    def close(self) -> None:
        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None

    def _show(self, row: int, column: int, picture: bytes) -> None:
        """It moves with its row when the rows are sorted."""
        width, height = Image.open(io.BytesIO(picture)).size
        scale = (_PICTURE_ROW - 2) / height
        if (needed := (width * scale + 4) / _CHARACTER_WIDTH) > self._widths[column]:
            self._widths[column] = min(40, int(needed) + 1)
            self._sheet.set_column(column, column, self._widths[column])
        scale = min(scale, (self._widths[column] * _CHARACTER_WIDTH - 2) / width)
        placing = {"x_scale": scale, "y_scale": scale, "x_offset": 1, "y_offset": 1, "object_position": 1}
        self._sheet.insert_image(
            row,
            column,
            "cell.png",
            placing | {"image_data": io.BytesIO(picture), "description": "The cell as it is on the page"},
        )

    def _fitted(self, text: str) -> str:
        if len(text) <= _CELL_CHARACTERS:
            return text
        overflow = self._book.get_worksheet_by_name(_LONG_CELLS) or self._book.add_worksheet(_LONG_CELLS)
        for place, start in enumerate(range(0, len(text), _CELL_CHARACTERS)):
            overflow.write_string(
                self._long_cells, place, text[start : start + _CELL_CHARACTERS], self._styles[str, None]
            )
        self._long_cells += 1
        return f"see row {self._long_cells} of {_LONG_CELLS}"
