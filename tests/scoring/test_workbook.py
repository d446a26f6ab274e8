from datetime import date, datetime

import numpy as np
import openpyxl
import pytest
from pyarrow import parquet

from capsserve.reading.template import parse_template
from tests.images.pages import scanned, signed
from tests.scoring.support import read_csv

FIELDS = {
    "code": ("0042", {}),
    "=amount": ("-4.08", {"type": "decimal"}),
    "day": ("24.07.2026", {"type": "date", "format": "%d.%m.%Y"}),
    "mark": ("27", {"type": "integer", "max": 10}),
}
TEMPLATE = parse_template(
    {
        "regions": [
            {"name": name, "box": [0, 110 * row, 600, 110]} | keys
            for row, (name, (_, keys)) in enumerate(FIELDS.items())
        ]
    }
)


@pytest.fixture
def forms(folder):
    lines = [signed(text) for text, _ in FIELDS.values()]
    (folder / "=1+1.png").write_bytes(
        scanned(np.vstack([np.pad(line, ((0, 0), (0, 600 - line.shape[1]))) for line in lines]))
    )
    (folder / "broken.png").touch()
    return folder


def test_a_workbook_keeps_text_as_text_types_its_values_and_marks_doubt(forms, tmp_path, score):
    summary = score(forms, tmp_path / "r.xlsx", template=TEMPLATE, min_confidence=0.35)
    header, form, broken = openpyxl.load_workbook(tmp_path / "r.xlsx").active.rows
    cells = {name.value: cell for name, cell in zip(header, form, strict=True)}
    values = [
        cells[name].value for name in ("source", "code", "=amount", "=amount_value", "day_value", "mark", "mark_value")
    ]
    assert values == ["=1+1.png", "0042", "-4.08", -4.08, datetime.fromisoformat("2026-07-24"), "27", None]
    assert "f" not in {cell.data_type for cell in (*header, *form)}
    assert [name for name, cell in cells.items() if cell.fill.patternType] == ["mark", "mark_value"]
    assert broken[-1].value.startswith("empty_file")
    assert (summary.doubtful, summary.failed) == (1, 1)


def test_values_have_their_types_in_the_other_formats(forms, tmp_path, score):
    for name in ("r.csv", "r.parquet"):
        score(forms, tmp_path / name, template=TEMPLATE)
    row, typed = read_csv(tmp_path / "r.csv")[0], parquet.read_table(tmp_path / "r.parquet").to_pylist()[0]
    assert (row["'=amount_value"], row["day_value"], row["mark_value"]) == ("-4.08", "2026-07-24", "")
    assert (typed["=amount_value"], typed["day_value"], typed["mark_value"]) == (-4.08, date(2026, 7, 24), None)
