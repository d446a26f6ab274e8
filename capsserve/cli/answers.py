"""Print predictions, for `capsserve predict` and for an edge bundle's `read.py`."""

import json
import sys
from collections import Counter
from collections.abc import Iterable

from ..images.notices import SURE
from ..prediction import Cell, Prediction, Table
from .terminal import printable

_KEY = "(… words, ? doubtful, ! in a sum that does not add up)"


def print_predictions(predictions: Iterable[Prediction], as_json: bool) -> bool:
    """Each page of a document is printed apart. Returns whether every page could be read."""
    failed = False
    for prediction in (page for each in predictions for page in each.pages or [each]):
        failed |= prediction.error is not None
        if as_json:
            print(json.dumps(prediction.to_dict()))
        elif prediction.error:
            print(f"error: {printable(prediction.error.message)}{_on_page(prediction)}", file=sys.stderr)
        else:
            print(printable(_describe(prediction)))
            tables = [
                each for whole in (prediction, *(prediction.fields or {}).values()) for each in whole.tables or ()
            ]
            for each in tables:
                print("", _as_table(each), sep="\n")
            if tables:
                print(_KEY)
            if prediction.numbers and len(prediction.numbers) > sum(
                bool(cell.text) for each in tables for row in each.rows for cell in row
            ):
                print(*["", "all numbers, in reading order:"] * bool(tables), prediction.text, sep="\n")
    return not failed


def _as_table(table: Table) -> str:
    def shown(cell: Cell) -> str:
        codes = [warning.code for warning in cell.warnings]
        return (cell.text or "…" * ("not_a_number" in codes)) + (
            "!" if "sum_mismatch" in codes else "?" if cell.confidence < SURE else " "
        )

    rows = [[shown(cell) for cell in row] for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("| " + "| ".join(map(str.rjust, row, widths)) + "|" for row in rows)


def _describe(prediction: Prediction) -> str:
    answer, warnings = prediction.text or "no digit", [warning.message for warning in prediction.warnings]
    if prediction.fields:
        answer = " ".join(
            f"{name}={'table' if field.tables else field.text or ''}" for name, field in prediction.fields.items()
        )
    elif prediction.numbers:
        doubtful = sum((number.confidence or 0) < SURE for number in prediction.numbers)
        answer = f"{len(prediction.numbers):,} numbers, {doubtful:,} of them doubtful"
        counts = Counter(warning.code for warning in prediction.warnings)
        warnings = [f"{code}: {count:,}" for code, count in counts.items()]
    elif prediction.kind == "overlap":
        answer = " ".join(prediction.labels)
    notes = [f"confidence {prediction.confidence:.3f}", *warnings]
    return f"{prediction.source or '-'}{_on_page(prediction)}: {answer} ({'; '.join(notes)})"


def _on_page(prediction: Prediction) -> str:
    return f" (page {prediction.page})" if prediction.page else ""
