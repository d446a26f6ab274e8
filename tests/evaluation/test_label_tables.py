"""Label tables as they come back from a spreadsheet."""

import json
import shutil
from datetime import date, time

import openpyxl
import pytest

from capsserve import CapsserveError, Prediction
from capsserve.evaluation.label_files import read_label_table
from capsserve.evaluation.numbers import compare
from tests.images.pages import number, scanned, signed
from tests.support import EXAM, assert_one_line_error, run_cli

FIELDS = ["student", "mark", "question_1"]


def write_workbook(path, *sheets):
    """A cell may be a value with its number format."""
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for line, row in enumerate(rows, 1):
            for column, cell in enumerate(row, 1):
                value, layout = cell if isinstance(cell, tuple) else (cell, None)
                written = sheet.cell(line, column, value)
                written.number_format = layout or written.number_format
    book.save(path)
    return path


def read(tmp_path, content, fields=()):
    (tmp_path / "labels.csv").write_text(content, encoding="utf-8")
    return read_label_table(tmp_path / "labels.csv", fields)


def is_right(table, written):
    return compare("", table.labels, [Prediction(text=written)] * len(table.labels)).readings[0].right


@pytest.mark.parametrize("name", ["labels.csv", "labels.xlsx"])
def test_labels_that_lost_their_zeros_are_compared_as_values(name, tmp_path):
    for picture, page in {"a": signed("12.50"), "b": number("007"), "c": number("48")}.items():
        (tmp_path / f"{picture}.png").write_bytes(scanned(page))
    (tmp_path / "labels.csv").write_text("file,text\na.png,12.5\nb.png,7\nc.png,4.11122E+15\n")
    rows = [["file", "text"], ["a.png", 12.5], ["b.png", 7], ["c.png", 4111222233334440]]
    write_workbook(tmp_path / "labels.xlsx", rows)
    result = run_cli("evaluate", "digits", "--data", tmp_path / name, "--json")
    [measured] = json.loads(result.stdout)["results"]
    assert [measured[key] for key in ("error", "error_as_written", "compared_as_values")] == [0, 1, 2]
    assert result.returncode == 3
    assert " 4: a spreadsheet has turned the label of c.png into 4.11122E+15" in result.stderr
    assert "2 of 2 labels were compared as values" in run_cli("evaluate", "digits", "--data", tmp_path / name).stdout


@pytest.mark.parametrize(
    ("column", "right", "wrong"),
    [
        (["18", "8.4"], ["18", "18,0", "018.00", "18,-"], ["180", "1,8", "-18", "18,5", ""]),
        (["\N{MINUS SIGN}\N{FULLWIDTH DIGIT SIX}"], ["-6"], ["6"]),
        (["8.4"], ["8,4", "08.40"], ["84", "8.04"]),
        (["42.0", "7.5"], ["0042"], ["420"]),
        (["8.40", "7.25"], ["8,4"], ["840"]),
        (["0", "1.5"], ["00", "0,0"], ["", "."]),
        (["0.5"], [".5", "0,50"], ["5", "05"]),
        (["1,250", "12.5"], ["1250", "1.250,00"], ["1.25"]),
        (["1,250", "12,5"], ["1.25"], ["1250"]),
        (["1,250"], ["1,250"], ["1.25", "1250"]),
        (["5/10/2026"], ["05/10/2026", "5.10.26"], ["10/05/2026", "05/10/2025"]),
        (["2026-10-05"], ["05/10/2026", "10/5/26", "20261005"], ["06/10/2026"]),
        (["9:05:00"], ["09:05"], ["9:50"]),
        (["42", "0815", "1.5"], ["42"], ["042"]),
        (["12.50", "7"], ["12.50"], ["12.5", "12,50"]),
    ],
)
def test_a_column_shows_whether_it_holds_values(column, right, wrong, tmp_path):
    table = read(tmp_path, "\n".join(["file;text", *(f"{index}.png;{text}" for index, text in enumerate(column))]))
    assert [text for text in right + wrong if is_right(table, text)] == right


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("0042", "0042"),
        ((42, "0000"), "0042"),
        (0.1 + 0.2, "0,30"),
        (1.234, "1,234"),
        (123456789012, "123456789012"),
        ((0.15, "0%"), "15%"),
        (date(2026, 10, 5), "05/10/2026"),
        (time(9, 5), "09:05"),
        (None, ""),
    ],
)
def test_a_workbooks_cells_are_labels(cell, written, tmp_path):
    sheets = [["Notes"]], [["Cheques"], [], [None, "File", "Text"], [None, "a.png", cell, "a note"]]
    table = read_label_table(write_workbook(tmp_path / "labels.xlsx", *sheets))
    assert [is_right(table, text) for text in (written, "9" + written)] == [True, False]


@pytest.mark.parametrize(
    "cell", ["1.23457E+11", "1,2E+11", "10-May", "5 Oct 2026", "Oct-26", "#VALUE!", "=1+1", (46300, "d-mmm")]
)
def test_a_label_that_cannot_be_recovered_is_named(cell, tmp_path):
    table = read_label_table(write_workbook(tmp_path / "t.xlsx", [["file", "text"], ["a.png", cell], ["b.png", 1]]))
    assert [each.name for each in table.labels] == ["b.png"]
    assert "row 2: a spreadsheet has turned the label of a.png" in table.skipped[0]


def test_headings_are_matched_as_people_spell_them_and_a_missing_one_is_named(tmp_path):
    table = read(tmp_path, "Source,Page,STUDENT,Question 1,Question 1 checked\na.pdf,2.0,86,63,yes\n", FIELDS)
    assert [each.title for each in table.labels] == ["a.pdf, page 2, student", "a.pdf, page 2, question_1"]
    assert table.notes == ["the table has no column for these fields, which are left out: mark"]
    with pytest.raises(CapsserveError, match="two columns for question_1"):
        read(tmp_path, "source,question_1,Question 1\na.png,1,2\n", FIELDS)


def test_a_moved_table_finds_its_scans_and_names_what_was_not_checked(tmp_path):
    shutil.copytree(EXAM / "scans", tmp_path / "scans")
    header = "source,page,student,mark,mark_checked,source_path"
    (tmp_path / "t.csv").write_text(f"{header}\nthree-pages.pdf,2,82124840,8.5,no,C:\\old\\scans\\three-pages.pdf\n")
    result = run_cli("evaluate", "digits", "--data", tmp_path / "t.csv", "--template", EXAM / "exam.json", "--json")
    [measured] = json.loads(result.stdout)["results"]
    assert (result.returncode, measured["fields"]) == (0, {"student": 0})
    assert "_checked cells say no (three-pages.pdf, page 2, mark)" in result.stderr


def test_a_moved_picture_is_not_taken_for_another_of_its_name(tmp_path):
    (tmp_path / "1.png").touch()
    table = read(tmp_path, "source,text,source_path\n1.png,1,/old/1.png\nb/1.png,2,/old/b/1.png\n")
    assert [each.path.exists() for each in table.labels] == [True, False]


def test_rows_of_one_pdf_need_their_pages(tmp_path):
    assert "the first is taken" in read(tmp_path, "file,text\na.pdf,1\n").notes[0]
    (tmp_path / "labels.csv").write_text("file,text\na.pdf,1\na.pdf,2\n")
    result = run_cli("evaluate", "digits", "--data", tmp_path / "labels.csv")
    assert_one_line_error(result, 1, "line 2 and line 3", "a column named page")


@pytest.mark.parametrize(("name", "cause"), [("t.xlsx", "is no Excel workbook"), ("t.ods", r"save it as \.xlsx")])
def test_a_workbook_that_cannot_be_read_is_explained(name, cause, tmp_path):
    (tmp_path / name).write_text("file,text\na.png,1\n")
    with pytest.raises(CapsserveError, match=cause):
        read_label_table(tmp_path / name)
