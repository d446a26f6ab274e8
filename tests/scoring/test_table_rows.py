"""`score --tables`, and the corrections that a review hands back."""

import shutil

import numpy as np
import openpyxl
import pytest
from pyarrow import parquet

from tests.harness.composing import mnist_glyphs
from tests.harness.tables import seen, written_table
from tests.scoring.support import read_csv, read_json_lines
from tests.support import SAMPLES, assert_one_line_error, run_cli

MARKS = SAMPLES / "tables/marks.jpg"


@pytest.fixture
def pages(folder):
    shutil.copy(MARKS, folder)
    return folder


def test_a_workbook_has_numbers_codes_marks_and_the_pictures_of_words(score, pages, mnist, tmp_path):
    rng = np.random.default_rng(0)
    stock = [["042", "2.5"], ["307", "4.5"], ["068", "3.0"], ["225", "7.5"]]
    (pages / "stock.jpg").write_bytes(seen(written_table(stock, "ruled", mnist_glyphs(*mnist), rng), "straight", rng))
    score(pages, tmp_path / "r.xlsx", tables=True)
    sheet = openpyxl.load_workbook(tmp_path / "r.xlsx").active
    header, *rows = sheet.rows
    assert [cell.value for cell in header[:6]] == ["source", "page", "table", "row", "c1", "c2"]
    assert [(cell.value, cell.fill.fill_type) for cell in rows[5][5:9]] == [
        (16, None),
        (28, None),
        (33, None),
        (87, "solid"),
    ]
    assert [[cell.value for cell in row[4:6]] for row in rows[7:]] == [[code, float(size)] for code, size in stock]
    assert len(sheet._images) == 11


@pytest.mark.parametrize(
    ("suffix", "rows_of"),
    [("csv", read_csv), ("jsonl", read_json_lines), ("parquet", lambda path: parquet.read_table(path).to_pylist())],
)
def test_each_format_has_a_row_for_each_row_and_one_for_a_bad_file(score, pages, tmp_path, suffix, rows_of):
    (pages / "torn.png").touch()
    score(pages, out := tmp_path / f"r.{suffix}", tables=True)
    *rows, torn = rows_of(out)
    assert [int(row["row"]) for row in rows] == [*range(1, 8)]
    assert "sum_mismatch" in str(rows[5])
    assert (torn["source"], bool(torn["error"])) == ("torn.png", True)


def test_a_page_s_row_in_parquet_has_its_tables(score, pages, tmp_path):
    score(pages, tmp_path / "r.parquet")
    [[table]] = parquet.read_table(tmp_path / "r.parquet").to_pydict()["tables"]
    assert [cell["value"] for cell in table["rows"][1]] == [None, 18, 24, 31, 73]


def test_corrections_reach_the_result_and_outlast_a_resume(load, pages, tmp_path):
    box = " ".join(map(str, load("digits").predict(MARKS).tables[0].rows[5][4].box))
    (corrected := tmp_path / "corrected.csv").write_text(
        f'source,page,text,text_checked,place,box\nmarks.jpg,,77,yes,"table 1, row 6, column 5",{box}\n'
    )
    command = "score", pages, "--tables", "--out", tmp_path / "r.csv"
    assert run_cli(*command).returncode == 0
    result = run_cli(*command, "--corrections", corrected)
    assert result.returncode == 0, result.stderr
    shutil.copy(MARKS, pages / "more.jpg")
    assert run_cli(*command, "--resume").returncode == 0
    rows = read_csv(tmp_path / "r.csv")
    assert [(rows[place]["c5"], rows[place]["doubtful"]) for place in (5, 12)] == [("77", ""), ("87", "c5")]

    corrected.write_text("source,text\nother.jpg,1\n")
    assert_one_line_error(run_cli(*command, "--corrections", corrected), 1, "other.jpg", "nothing was changed")
    assert read_csv(tmp_path / "r.csv") == rows
