"""The answer for one picture, the same on every interface."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .images.notices import Notice
from .tensors import Floats

Kind = Literal["empty", "digit", "overlap", "number", "page", "form", "document", "checkbox"]
Value = bool | int | float | str  # A date is in ISO form.

_DECIMALS = 6


def _always(description: str, empty: Any = None) -> Any:
    """A field that the JSON object always has. With `empty`, it starts as what that returns."""
    metadata = {"description": description, "always": True}
    return field(default_factory=empty, metadata=metadata) if empty else field(default=None, metadata=metadata)


def _on_request(description: str, axes: int = 0) -> Any:
    """A field that the JSON object has only where it is set. With `axes` it is an array, and nested lists there."""
    return field(default=None, repr=not axes, compare=not axes, metadata={"description": description, "axes": axes})


@dataclass(frozen=True)
class Cell:
    """One of a table. If it is empty or holds words, its `text` is empty."""

    text: str
    value: int | float | None  # None unless its column leaves no doubt what the text means.
    confidence: float
    box: list[int]
    warnings: list[Notice]


@dataclass(frozen=True)
class Table:
    """Every row has a cell for every column."""

    box: list[int]
    rows: list[list[Cell]]
    # Its totals: for each, the row and column from 0 of every addend, and last of the total.
    sums: list[list[tuple[int, int]]] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        def plain(cell: Cell) -> dict[str, Any]:
            return vars(cell) | {"warnings": [dict(vars(warning)) for warning in cell.warnings]}

        sums = {"sums": [list(map(list, cells)) for cells in self.sums]} if self.sums else {}
        return {"box": self.box, "rows": [[plain(cell) for cell in row] for row in self.rows]} | sums


@dataclass(frozen=True)
class Prediction:
    """A picture that could not be read has an `error`, no digits, and None for `kind`, `confidence` and `scores`."""

    source: str | None = _always("The file's or the upload's name.")
    digits: list[int] = _always("Class indices, in reading order. Those of an overlap are best first.", list)
    labels: list[str] = _always("The names of those classes.", list)
    boxes: list[list[int]] = _always("Each digit's x, y, width and height in the upright picture.", list)
    confidence: float | None = _always("The estimated chance that the whole answer is right.")
    scores: list[float] | None = _always("Each class's presence, 0 to 1; they do not sum to 1.")
    warnings: list[Notice] = _always("What the answer leaves out, or why it is doubtful.", list)
    error: Notice | None = _always("Why the picture could not be read.")
    text: str | None = _on_request("What is written. Tabs part numbers, newlines rows, and form feeds pages.")
    digit_confidences: list[float] | None = _on_request("The chance that each digit of a row or a number is right.")
    fields: dict[str, "Prediction"] | None = _on_request("An answer for each region of a template, by name.")
    uncertainty: float | None = _on_request("0 to 1: how far the answer moves between stored draws of the routing.")
    poses: Floats | None = _on_request("[classes, D]; in a row, [digits, D].", axes=2)
    reconstructions: Floats | None = _on_request("[digits, C, H, W]: each digit, redrawn from its pose.", axes=4)
    crop: Floats | None = _on_request("[C, H, W]: what the model saw.", axes=3)
    value: Value | None = _on_request("Of a typed field: a number, an ISO date, true or false; null if it has none.")
    page: int | None = _on_request("From 1, of a page of a document.")
    kind: Kind | None = _always("What the picture holds.")
    box: list[int] | None = _on_request(
        "Of a field, or a number on a page: its x, y, width and height in the upright picture."
    )
    numbers: list["Prediction"] | None = _on_request("Of a page: an answer for each number, in reading order.")
    pages: list["Prediction"] | None = _on_request("Of a document: an answer for each page.")
    tables: list[Table] | None = _on_request("The tables on a page, or in a field of that type, from the top.")

    @property
    def parts(self) -> list["Prediction"]:
        """The pages of a document, the fields of a form or the numbers of a page. Other answers have none."""
        return self.pages or self.numbers or list((self.fields or {}).values())

    def to_dict(self) -> dict[str, Any]:
        """The JSON object. Parts that the answer does not have are left out."""
        answer = {name: value for name, value in vars(self).items() if value is not None or name in _ALWAYS}
        answer["warnings"] = [dict(vars(warning)) for warning in self.warnings]
        answer["error"] = dict(vars(self.error)) if self.error else None
        if self.fields:
            answer["fields"] = {name: each.to_dict() | {"value": each.value} for name, each in self.fields.items()}
        for name in ("numbers", "pages", "tables"):
            if name in answer:
                answer[name] = [each.to_dict() for each in answer[name]]
        return answer | {name: rounded(answer[name]) for name in _ARRAYS if name in answer}


_ALWAYS = frozenset(each.name for each in dataclasses.fields(Prediction) if each.metadata.get("always"))
_ARRAYS = tuple(each.name for each in dataclasses.fields(Prediction) if each.metadata.get("axes"))


def rounded(array: Floats) -> Any:
    """Nested lists of floats without float32's meaningless last digits."""
    return array.astype(np.float64).round(_DECIMALS).tolist()
