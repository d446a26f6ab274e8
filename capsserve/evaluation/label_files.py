"""Read a table that says what is written in each picture, or in each field of a form."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from capsserve.reading.alphabet import FRACTIONS

from .datasets import DataError
from .label_values import decimal_marks, is_lost, keeps_zeros, value_of
from .sheets import SUFFIXES, Row, Stored, is_workbook, read_sheets

# The columns and marks of the table that a report saves.
NUMBER, LOCATION, NOT_CHECKED, ELSEWHERE = "text", "source_path", "no", "elsewhere"
_NAME_COLUMNS = ("file", "source")
_PAGED_SUFFIXES = (".pdf", ".tif", ".tiff")
_DASHES = dict.fromkeys(map(ord, "\N{MINUS SIGN}\N{EN DASH}"), "-")
_EXAMPLES = 3


class LabelledPicture(NamedTuple):
    name: str  # As the table gives it.
    path: Path
    text: str
    page: int | None = None
    field: str | None = None
    value: str | None = None  # Set if the label gives only the value of what is written.
    box: tuple[int, ...] | None = None  # Of one cell or number, on a page that has several.

    @property
    def title(self) -> str:
        return ", ".join(
            filter(
                None,
                [
                    self.name,
                    f"page {self.page}" if self.page else None,
                    self.field,
                    "at {}, {}".format(*self.box) if self.box else None,
                ],
            )
        )


@dataclass
class LabelTable:
    labels: list[LabelledPicture] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # Why each label that cannot be used was left out.
    notes: list[str] = field(default_factory=list)  # What else was left out or assumed.


class _Label(NamedTuple):
    picture: LabelledPicture
    place: str
    is_stored_value: bool
    is_checked: bool


def checked_column(field: str) -> str:
    return f"{field}_checked"


def as_read_column(field: str) -> str:
    return f"{field}_as_read"


def is_label_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in SUFFIXES and not path.is_dir()


def read_labels(path: Path, fields: Sequence[str] = ()) -> list[LabelledPicture]:
    """Of a table whose texts are known to be exactly what is written."""
    return [label._replace(value=None) for label in read_label_table(path, fields).labels]


def read_label_table(path: Path, fields: Sequence[str] = (), with_cells: bool = False) -> LabelTable:
    """With `fields`, a label for each of them that has a column. `with_cells` keeps words, and the cells of a field."""
    table, found = LabelTable(), list[_Label]()
    headers = _headers(path, fields)
    for header, rows in headers:
        table.notes += _absent_columns(header, fields)
        found += (label for row in rows for label in _labels(path, header, row, fields))
    found = [each for each in found if with_cells or _is_a_number_alone(each.picture)]
    if unchecked := [each.picture.title for each in found if not each.is_checked]:
        table.notes.append(
            f"{len(unchecked):,} doubtful answers are left out, because their _checked cells say {NOT_CHECKED} "
            f"({_some(unchecked)}): write yes beside each that is right or that you corrected"
        )
    found = [each for each in found if each.is_checked]
    _refuse_contradictions(path, found)
    if unpaged := [each.picture.name for each in found if _is_unpaged(each.picture, ".pdf")]:
        table.notes.append(f"no page is given for {_some(unpaged)}, so the first is taken")
    table.skipped = [
        f"{path.name}, {each.place}: a spreadsheet has turned the label of {each.picture.title} into "
        f"{each.picture.text}: type it again, in a column that is formatted as text"
        for each in found
        if is_lost(each.picture.text)
    ]
    table.labels = _with_values([each for each in found if not is_lost(each.picture.text)])
    if not table.labels:
        causes = [*table.skipped, *table.notes]
        raise DataError(f"{path} has no label to use: {causes[0]}" if causes else f"{path} lists no pictures")
    return table


def _headers(path: Path, fields: Sequence[str]) -> list[tuple[list[str], Iterator[Row]]]:
    """Of each sheet that has one, with the rows under it. In a CSV file the header sets the delimiter."""
    wanted = fields or [NUMBER]
    marks = [column(each) for each in wanted for column in (checked_column, as_read_column)]
    known = [*wanted, *marks, *_NAME_COLUMNS, "page", "error", LOCATION, "box", "place"]
    spelled = {_plain(name): name for name in reversed(known)}
    headers = []
    for rows in read_sheets(path):
        for place, cells in rows:
            header = [cell if cell in wanted else spelled.get(_plain(cell), cell) for cell in cells]
            if set(header) & set(_NAME_COLUMNS) and set(header) & set(wanted):
                if twice := next((name for name in set(header) & set(known) if header.count(name) > 1), None):
                    raise DataError(f"{path}, {place}, has two columns for {twice}: remove or rename one")
                headers.append((header, rows))
                break
        if headers and not is_workbook(path):
            break
    if not headers:
        columns = f"a field of the template ({_some(fields)})" if fields else "text; for forms, give --template"
        raise DataError(f"{path} has no header with the columns file and {columns}")
    return headers


def _plain(heading: str) -> str:
    """People head the field question_1 with Question 1."""
    return re.sub(r"[\s_.-]", "", heading.casefold()) or heading


def _absent_columns(header: list[str], fields: Sequence[str]) -> list[str]:
    absent = [name for name in fields if name not in header]
    return [f"the table has no column for these fields, which are left out: {_some(absent)}"] if absent else []


def _labels(path: Path, header: list[str], row: Row, fields: Sequence[str]) -> Iterator[_Label]:
    """A row that `score` could not read has none."""
    named = max(index for index, name in enumerate(header) if name) + 1
    if any(row.cells[named:]) and not is_workbook(path):
        raise DataError(f"{path}, {row.place}, has more cells than the header: put a text such as 1,50 in quotes")
    cells = dict.fromkeys(header, "") | dict(zip(header, row.cells, strict=False))
    about = {column: cell for column, cell in cells.items() if column not in fields}
    if not any(cells.values()) or about.get("error"):
        return
    name, page = about.get("file") or about.get("source"), about.get("page", "").removesuffix(".0")
    if not name:
        raise DataError(f"{path}, {row.place}, names no file")
    if page and not (page.isdecimal() and int(page)):
        raise DataError(f"{path}, {row.place}, has {page!r} as its page: give a number from 1")
    location = _locate(path.expanduser().parent, name, about.get(LOCATION, ""))
    box = _box(about.get("box", ""), f"{path}, {row.place},")
    for column in fields or [NUMBER]:
        # The row of a cell has only that, and the row of its page lacks it.
        if column in cells and cells.get(checked_column(column)) != ELSEWHERE:
            text = cells[column] if box and any(map(str.isalpha, cells[column])) else _plain_text(cells[column])
            is_corrected = cells.get(as_read_column(column), cells[column]) != cells[column]
            is_checked = is_corrected or cells.get(checked_column(column), "").lower() != NOT_CHECKED
            picture = LabelledPicture(
                name, location, text, int(page) if page else None, column if fields else None, box=box
            )
            yield _Label(picture, row.place, isinstance(cells[column], Stored), is_checked)


def _box(cell: str, place: str) -> tuple[int, ...] | None:
    if not cell:
        return None
    if not re.fullmatch(r"\d{1,7} \d{1,7} [1-9]\d{0,6} [1-9]\d{0,6}", cell):
        raise DataError(f"{place} has {cell!r} as its box: give its x, y, width and height, with spaces between them")
    return tuple(map(int, cell.split()))


def _is_a_number_alone(label: LabelledPicture) -> bool:
    return not (label.box and (label.field or any(map(str.isalpha, label.text))))


def _plain_text(cell: str) -> str:
    """Spaces are not read, and nor is the width of a digit or a dash."""
    plain = (each if each in FRACTIONS else unicodedata.normalize("NFKC", each) for each in cell)
    return "".join("".join(plain).split()).translate(_DASHES)


def _locate(folder: Path, name: str, saved: str) -> Path:
    """Where the picture was when the table was saved, or else under the table, to which it may have moved."""
    source, before = (PurePosixPath(PureWindowsPath(each).as_posix()) for each in (name, saved or name))
    shortest = 1 if PureWindowsPath(name).anchor else len(source.parts)
    tails = [folder.joinpath(*before.parts[-count:]) for count in range(len(before.parts), shortest - 1, -1)]
    places = [folder / (saved or source), *tails, folder / source] if saved else [folder / source]
    return next(filter(os.path.exists, places), places[0])


def _refuse_contradictions(path: Path, labels: Sequence[_Label]) -> None:
    first: dict[tuple[object, ...], _Label] = {}
    for label in labels:
        picture = label.picture
        other = first.setdefault((picture.path, picture.page or 1, picture.field, picture.box), label)
        if other.picture.text != picture.text:
            paged = any(_is_unpaged(each.picture, *_PAGED_SUFFIXES) for each in (label, other))
            remedy = "give each row its page, in a column named page" if paged else "keep one"
            raise DataError(f"{path}, {other.place} and {label.place}, label {picture.title} differently: {remedy}")


def _is_unpaged(picture: LabelledPicture, *suffixes: str) -> bool:
    return picture.page is None and picture.path.suffix.lower() in suffixes


def _with_values(labels: Sequence[_Label]) -> list[LabelledPicture]:
    """Labels are values unless their column shows that it was kept as text."""
    columns: dict[str | None, list[str]] = defaultdict(list)
    for each in labels:
        if not each.is_stored_value:
            columns[each.picture.field].append(each.picture.text)
    marks = {name: decimal_marks(texts) for name, texts in columns.items() if not keeps_zeros(texts)}
    return [
        picture._replace(value=value_of(picture.text, "." if is_stored_value else marks[picture.field]))
        if is_stored_value or picture.field in marks
        else picture
        for picture, _, is_stored_value, _ in labels
    ]


def _some(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return "; ".join(distinct[:_EXAMPLES] + ["..."] * (len(distinct) > _EXAMPLES))
