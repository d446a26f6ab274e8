"""A page's answer as the things that a person can check one by one: fields, cells and numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from capsserve.evaluation.label_files import NUMBER
from capsserve.reading.template import Template

Record = dict[str, Any]  # `Prediction.to_dict()`, or a part of it.

_BAND = 64  # Pixels. Cells are looked up by the bands that they lie in, since a page may have thousands.


@dataclass(frozen=True)
class Item:
    field: str  # A region's name, or that of the one text.
    place: str  # In a table or on a page. Empty if it is the whole field.
    answer: Record  # It is a part of `whole`.
    whole: Record  # The page or the field that it is on.

    @property
    def text(self) -> str:
        return str(self.answer.get("text") or "")

    @property
    def confidence(self) -> float:
        return float(self.answer["confidence"] or 0.0)

    @property
    def box(self) -> list[int] | None:
        return self.answer.get("box") or box_around(self.answer.get("boxes") or [])

    @property
    def is_cell(self) -> bool:
        return "digits" not in self.answer

    @property
    def holds_words(self) -> bool:
        return self.is_cell and any(each["code"] == "not_a_number" for each in self.answer["warnings"])

    def to_dict(self) -> Record:
        notices = [*self.answer["warnings"], *filter(None, [self.answer.get("error")])]
        return {
            "field": self.field,
            "place": self.place,
            "text": self.text,
            "value": self.answer.get("value"),
            "confidence": self.confidence,
            "box": self.box,
            "notes": {each["code"]: each["message"] for each in notices if each["code"] != "low_confidence"},
        }


@dataclass
class PageItems:
    items: list[Item] = field(default_factory=list)
    grids: list[list[list[int]]] = field(default_factory=list)  # For each table, the item in each cell.
    sums: list[list[int]] = field(default_factory=list)  # The items that add up, and last their total.


def items_of(record: Record, template: Template | None) -> PageItems:
    """A page that could not be read has none, and nor has a form's blank back."""
    page = PageItems()
    if record["error"]:
        return page
    for name, whole in record.get("fields", {}).items() if template else [(NUMBER, record)]:
        if not (whole.get("tables") or whole.get("numbers")):
            page.items.append(Item(name, "", whole, whole))
            continue
        for number, table in enumerate(whole.get("tables") or (), 1):
            grid = [
                list(_added(page, name, f"table {number}, row {row}", cells, whole))
                for row, cells in enumerate(table["rows"], 1)
            ]
            page.grids.append(grid)
            page.sums += [[grid[row][column] for row, column in cells] for cells in table.get("sums", ())]
        page.items += [Item(name, f"number {place}", each, whole) for place, each in loose_numbers(whole)]
    named = {item.field: index for index, item in enumerate(page.items)}
    page.sums += [[named[name] for name in check.names] for check in template.checks] if template and named else []
    return page


def loose_numbers(whole: Record) -> list[tuple[int, Record]]:
    """Those of a page that are in none of its tables' cells, each with its place from 1."""
    cells = [
        cell["box"] for table in whole.get("tables") or () for row in table["rows"] for cell in row if cell["text"]
    ]
    by_band: dict[int, list[list[int]]] = {}
    for box in cells:
        for band in range(box[1] // _BAND, (box[1] + box[3]) // _BAND + 1):
            by_band.setdefault(band, []).append(box)
    return [
        (place, number)
        for place, number in enumerate(whole.get("numbers") or (), 1)
        if not (
            (own := number.get("box"))
            and any(holds(box, own) for box in by_band.get((own[1] + own[3] // 2) // _BAND, ()))
        )
    ]


def holds(box: list[int], other: list[int]) -> bool:
    """Whether the other's middle is in it."""
    return all(box[axis] <= other[axis] + other[axis + 2] // 2 <= box[axis] + box[axis + 2] for axis in (0, 1))


def box_around(boxes: list[list[int]]) -> list[int] | None:
    if not boxes:
        return None
    left, top = (min(box[axis] for box in boxes) for axis in (0, 1))
    right, bottom = (max(box[axis] + box[axis + 2] for box in boxes) for axis in (0, 1))
    return [left, top, right - left, bottom - top]


def _added(page: PageItems, name: str, row: str, cells: list[Record], whole: Record) -> Iterator[int]:
    for column, cell in enumerate(cells, 1):
        page.items.append(Item(name, f"{row}, column {column}", cell, whole))
        yield len(page.items) - 1
