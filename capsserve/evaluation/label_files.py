"""Read a table that says what is written in each picture, or in each field of a form."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from .datasets import DataError

# The columns and marks of the table that a report saves.
NUMBER, LOCATION, NOT_CHECKED = "text", "source_path", "no"
_NAME_COLUMNS = ("file", "source")


class LabelledPicture(NamedTuple):
    name: str  # As the table gives it.
    path: Path
    text: str
    page: int | None = None
    field: str | None = None

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.name, f"page {self.page}" if self.page else None, self.field]))


def checked_column(field: str) -> str:
    return f"{field}_checked"


def is_label_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def read_labels(path: Path, fields: Sequence[str] = ()) -> list[LabelledPicture]:
    """With `fields`, a label for each of them that has a column. The header's row sets the delimiter."""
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
                header = [name if name in fields else name.lower() for name in map(_unescaped, row)]
                if set(header) & set(_NAME_COLUMNS) and set(header) & set(fields or [NUMBER]):
                    labels = [each for row in rows for each in _labels(path, rows.line_num, header, row, fields)]
                    if not labels:
                        raise DataError(f"{path} lists no pictures")
                    return labels
        except csv.Error as error:
            raise DataError(f"{path}, line {rows.line_num}, is not CSV: {error}") from None
    wanted = "a field of the template" if fields else "text; for a table of forms, give --template"
    raise DataError(f"{path} has no header with the columns file and {wanted}")


def _labels(
    path: Path, line: int, header: list[str], row: list[str], fields: Sequence[str]
) -> Iterator[LabelledPicture]:
    """A row that `score` could not read has none, and nor has a doubtful answer that nobody checked."""
    if "".join(row[len(header) :]).strip():
        raise DataError(f"{path}, line {line}, has more cells than the header: put a text such as 1,50 in quotes")
    cells = dict.fromkeys(header, "") | {column: cell.strip() for column, cell in zip(header, row, strict=False)}
    about = {column: cell for column, cell in cells.items() if column not in fields}
    if not any(cells.values()) or about.get("error"):
        return
    name, page = about.get("file") or about.get("source"), about.get("page")
    if not name:
        raise DataError(f"{path}, line {line}, names no file")
    if page and not (page.isdecimal() and int(page)):
        raise DataError(f"{path}, line {line}, has {page!r} as its page: give a number from 1")
    location = path.expanduser().parent / (about.get(LOCATION) or PureWindowsPath(name).as_posix())
    for column in fields or [NUMBER]:
        if column in cells and cells.get(checked_column(column).lower(), "").lower() != NOT_CHECKED:
            text = "".join(_unescaped(cells[column]).split())  # Spaces are not read.
            yield LabelledPicture(name, location, text, int(page) if page else None, column if fields else None)


def _unescaped(cell: str) -> str:
    """A leading apostrophe is how a spreadsheet keeps a cell as text."""
    return cell.strip().removeprefix("'")
