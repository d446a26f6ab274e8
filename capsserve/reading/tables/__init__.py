"""From the readings of a table's cells to the table: what its columns and its totals say of each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...images.notices import WORDS_IN_CELL, Notice
from ...prediction import Cell, Prediction, Table
from ..choices import Choices
from ..field import Layout
from ..numerals import as_plain
from .formats import Column, in_column_format
from .totals import with_totals

Place = tuple[int, int]

_WORDS_AMONG_NUMBERS = 0.7  # They may be a number that was not made out, so a person should look.
_NO_VALUE = Notice("ambiguous_value", "its column leaves open which number it means")


class Settled(NamedTuple):
    table: Table
    numbers: dict[Place, Prediction]


def settle_table(layout: Layout, numbers: Mapping[Place, Choices], others: Mapping[Place, Prediction]) -> Settled:
    """`others` are the cells in which what was read is no number."""
    rows, columns = layout.found.traces.shape
    cells = dict(numbers)
    for column in range(columns):
        places = [(row, column) for row in range(rows) if (row, column) in cells]
        cells.update(zip(places, in_column_format([cells[place] for place in places]), strict=True))
    formats = [
        Column.of([each[0].text or "" for (_, at), each in cells.items() if at == column]) for column in range(columns)
    ]
    cells, sums = with_totals(cells, formats, (rows, columns))
    answers = {place: choices[0] for place, choices in cells.items()}

    def cell(place: Place, box: list[int]) -> Cell:
        if answer := answers.get(place):
            value = formats[place[1]].value(answer.text or "")
            warnings = [*answer.warnings, *[_NO_VALUE] * (value is None)]
            return Cell(
                answer.text or "", None if value is None else as_plain(value), answer.confidence or 0, box, warnings
            )
        confidence, warnings = (
            1 - float(layout.found.traces[place]),
            [WORDS_IN_CELL] * bool(layout.found.has_words[place]),
        )
        if other := others.get(place):
            confidence, warnings = confidence * (other.confidence or 0.0), other.warnings or warnings
        if WORDS_IN_CELL in warnings and _is_among_numbers(place, numbers):
            confidence = min(confidence, _WORDS_AMONG_NUMBERS)
        return Cell("", None, round(confidence, 6), box, list(warnings))

    corners, frame = layout.found.corners, layout.frame
    boxes = frame.boxes(np.stack([corners[:-1, :-1], corners[:-1, 1:], corners[1:, :-1], corners[1:, 1:]], axis=2))
    made = [[cell((row, column), box) for column, box in enumerate(line)] for row, line in enumerate(boxes)]
    return Settled(Table(frame.box(corners.reshape(-1, 2)), made, sums), answers)


def _is_among_numbers(place: Place, numbers: Mapping[Place, Choices]) -> bool:
    """With one over it, and one before or under it. A heading or a row's name is not."""
    row, column = place
    return (row - 1, column) in numbers and ((row, column - 1) in numbers or (row + 1, column) in numbers)
