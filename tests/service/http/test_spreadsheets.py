"""`format` and `tables`, and what the page of files asks for."""

import csv
import io

import openpyxl
import pytest

from tests.service.support import SEVEN, assert_refused, only_prediction
from tests.support import SAMPLES

MARKS = (SAMPLES / "tables/marks.jpg").read_bytes()


def test_tables_come_with_the_default_call(http):
    [table] = only_prediction(http.post("/v1/predict", content=MARKS))["tables"]
    assert [cell["value"] for cell in table["rows"][1]] == [None, 18, 24, 31, 73]


def test_the_answer_comes_as_a_spreadsheet(http):
    [row] = csv.DictReader(http.post("/v1/predict?format=csv", files={"image": ("=7.png", SEVEN)}).text.splitlines())
    assert (row["source"], row["text"]) == ("'=7.png", "7")
    sheet = openpyxl.load_workbook(
        io.BytesIO(http.post("/v1/predict?format=xlsx&tables=true", content=MARKS).content)
    ).active
    assert [cell.value for cell in sheet[3][5:9]] == [18, 24, 31, 73]
    assert len(sheet._images) == 11


@pytest.mark.parametrize(("query", "word"), [("format=ods", "format"), ("format=csv&tables=true&digits=1", "tables")])
def test_a_spreadsheet_that_cannot_be_made_is_refused(http, query, word):
    assert_refused(http.post(f"/v1/predict?{query}", content=SEVEN), 400, "bad_request", word)


def test_a_workbook_keeps_text_as_text(http):
    answer = http.post("/v1/workbook", json={"sheets": [{"header": ["=a"], "rows": [["=1+1", 2, "007"]]}]})
    cells = openpyxl.load_workbook(io.BytesIO(answer.content)).active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), (2, "n"), ("007", "s")]
    bad = {"sheets": [{"header": ["a"], "rows": [[{"picture": "aGVsbG8="}]]}]}
    assert_refused(http.post("/v1/workbook", json=bad), 400, "bad_request", "cell")
