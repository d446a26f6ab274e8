"""Read the collected answer sheets with the template that `capsserve template` makes of their blank."""

import csv
from pathlib import Path

import numpy as np

from capsserve.images.planes import Array
from capsserve.recognizer import Recognizer
from tests.harness.filling import printed_fields, template_of

_LETTERS, _ROWS = "ABCDE", 29
_UNDER_THE_EXAMPLES = 500


def read_answer_sheets(model: Recognizer, data: Path) -> tuple[Array, Array]:
    """For each box of each sheet, whether it is read rightly, and whether at 0.9 or more."""
    folder = data / "check-boxes"
    boxes = [
        each
        for each in printed_fields(folder / "blank.jpg")
        if each.type == "checkbox" and each.box[1] > _UNDER_THE_EXAMPLES
    ]
    template, right, sure = template_of(folder / "blank.jpg", boxes), [], []
    for sheet in sorted(folder.glob("sheet-*.jpg")):
        filled = {int(row[0]) - 1: row[1] for row in csv.reader(sheet.with_suffix(".csv").read_text().splitlines())}
        in_rows = sorted(filled, key=lambda question: (question % _ROWS, question))
        truth = [letter in filled[question] for question in in_rows for letter in _LETTERS]
        fields = model.predict(sheet, template=template).fields or {}
        right += [field.value is expected for field, expected in zip(fields.values(), truth, strict=True)]
        sure += [(field.confidence or 0) >= 0.9 for field in fields.values()]
    return np.array(right), np.array(sure)
