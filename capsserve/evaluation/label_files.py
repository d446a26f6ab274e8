"""Read a table that says what is written in each picture."""

import csv
import io
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from .datasets import DataError

_COLUMNS = ("file", "text")


class LabelledPicture(NamedTuple):
    name: str  # As the table gives it.
    path: Path
    text: str


def is_label_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def read_labels(path: Path) -> list[LabelledPicture]:
    """Paths are relative to the table. The header is the first row that names both columns, and sets the delimiter."""
    try:
        content = path.expanduser().read_text("utf-8-sig")
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in rows:
                header = [cell.strip().lower() for cell in row]
                if all(column in header for column in _COLUMNS):
                    return _pictures(path, header, [(rows.line_num, row) for row in rows if "".join(row).strip()])
        except csv.Error as error:
            raise DataError(f"{path}, line {rows.line_num}, is not CSV: {error}") from None
    raise DataError(f"{path} has no header with the columns file and text")


def _pictures(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> list[LabelledPicture]:
    pictures = []
    for line, row in rows:
        if "".join(row[len(header) :]).strip():
            raise DataError(f"{path}, line {line}, has more cells than the header: put a text such as 1,50 in quotes")
        name, text = ([*row, *[""] * len(header)][header.index(column)].strip() for column in _COLUMNS)
        if not name:
            raise DataError(f"{path}, line {line}, names no file")
        # Spaces are not read, and a leading apostrophe is how a spreadsheet keeps a number as text.
        text = "".join(text.removeprefix("'").split())
        pictures.append(LabelledPicture(name, path.expanduser().parent / PureWindowsPath(name).as_posix(), text))
    if not pictures:
        raise DataError(f"{path} lists no pictures")
    return pictures
