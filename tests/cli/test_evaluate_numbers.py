"""`capsserve evaluate --data labels.csv`."""

import json
from pathlib import Path

import pytest
from PIL import Image

from capsserve import CapsserveError, Prediction
from capsserve.evaluation.label_files import LabelledPicture, read_labels
from capsserve.evaluation.numbers import compare
from tests.images.pages import number, scanned, signed
from tests.scoring.support import form_template, write_form
from tests.support import assert_one_line_error, run_cli


@pytest.fixture
def folder(tmp_path):
    for name, page in {"a": signed("12.50"), "b": number("007"), "ü": number("48")}.items():
        (tmp_path / f"{name}.png").write_bytes(scanned(page))
    return tmp_path


def evaluate(folder, table, *flags):
    (folder / "labels.csv").write_text(table, encoding="utf-8")
    return run_cli("evaluate", "digits", "--data", folder / "labels.csv", *flags)


def test_answers_characters_and_coverage_are_measured(folder):
    result = evaluate(folder, "file,text\na.png,12.50\nb.png,007\nü.png,43\n", "--json", "--mistakes", folder / "m.png")
    [measured] = json.loads(result.stdout)["results"]
    assert (measured["error"], measured["character_error"]) == pytest.approx((1 / 3, 1 / 10))
    assert measured["coverage"][0] == pytest.approx({"confidence": 0, "share": 1, "accuracy": 2 / 3})
    assert [(each["source"], each["truth"], each["text"]) for each in measured["mistakes"]] == [("ü.png", "43", "48")]
    assert Image.open(folder / "m.png").height > 150


def test_labels_without_signs_are_compared_by_their_digits(folder):
    assert "| digits   | 100.0%" in evaluate(folder, "file,text\na.png,1250\n").stdout


def test_an_unreadable_picture_is_named_and_left_out(folder):
    result = evaluate(folder, "file,text\ngone.png,1\nb.png,007\n", "--json")
    assert (result.returncode, json.loads(result.stdout)["results"][0]["images"]) == (3, 1)
    assert "gone.png" in result.stderr


def test_a_label_that_is_no_number_is_named_and_left_out(folder):
    result = evaluate(folder, "file,text\na.png,n/a\nb.png,007\n", "--json")
    assert (result.returncode, json.loads(result.stdout)["results"][0]["error"]) == (3, 0)
    assert "a.png has the label 'n/a'" in result.stderr
    assert_one_line_error(evaluate(folder, "file,text\na.png,NaN\n"), 1, "'NaN'")


def test_flags_of_the_other_kind_of_data_are_refused(folder):
    assert_one_line_error(evaluate(folder, "file,text\nb.png,007\n", "--test", "pairs"), 2, "--test")
    assert_one_line_error(run_cli("evaluate", "numbers", "--data", folder), 2, "LABELS.csv")


@pytest.mark.parametrize(
    "content",
    [
        'file,text\nin/a.png,"1,50"\nb.png,\n',
        "\ufeffFile;Text;Note\r\nin\\a.png;1,50;x\r\n;;\r\nb.png;;\r\n",
        "Cheques\n\ntext\tfile\n'1,50 \tin/a.png\n\tb.png",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content.encode())
    read = [(each.path, each.text) for each in read_labels(tmp_path / "labels.csv")]
    assert read == [(tmp_path / "in/a.png", "1,50"), (tmp_path / "b.png", "")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,value\na.png,1\n", "columns file and text"),
        (b"file,text\n", "lists no pictures"),
        (b"file,text\na.png,1,50\n", "line 2, has more cells"),
        (b"file,text\n,7\n", "line 2, names no file"),
        ("file,text\na.png,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, content, cause):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(CapsserveError, match=cause):
        read_labels(tmp_path / "labels.csv")


def test_a_corrected_table_gives_only_the_answers_that_can_be_trusted(tmp_path):
    rows = ["source,page,Fee,Fee_checked,file,error,source_path", "a.pdf,2,'-4,yes,007,,/scans/a.pdf"]
    (tmp_path / "corrected.csv").write_text("\n".join([*rows, "b.png,,9,no,,,", "c.png,,,,,damaged_image,"]))
    labels = read_labels(tmp_path / "corrected.csv", ["Fee", "file", "absent"])
    assert [(each.title, each.path, each.text) for each in labels] == [
        ("a.pdf, page 2, Fee", Path("/scans/a.pdf"), "-4"),
        ("a.pdf, page 2, file", Path("/scans/a.pdf"), "007"),
        ("b.png, file", tmp_path / "b.png", ""),
    ]


def test_the_fields_of_forms_are_measured_against_another_model(tmp_path):
    write_form(tmp_path / "a.png", "0042", "7")
    write_form(tmp_path / "b.png", "", "2")
    Image.open(tmp_path / "a.png").save(
        tmp_path / "c.tif", save_all=True, append_images=[Image.open(tmp_path / "b.png")]
    )
    (tmp_path / "form.json").write_text(json.dumps(form_template("zip", "count")))
    table = "file,page,zip,count\na.png,,0042,7\nc.tif,2,,3\ngone.png,,1,1\n"
    flags = ["--template", tmp_path / "form.json", "--against", "numbers"]
    result = evaluate(tmp_path, table, *flags, "--json", "--mistakes", tmp_path / "m.png")
    report = json.loads(result.stdout)
    [measured] = report["results"]
    assert (result.returncode, measured["images"], measured["fields"]) == (3, 4, {"zip": 0, "count": 0.5})
    assert [(each["page"], each["field"], each["text"]) for each in measured["mistakes"]] == [(2, "count", "2")]
    assert [report["against"][key] for key in ("model", "gained", "lost")] == ["numbers", 0, 0]
    assert Image.open(tmp_path / "m.png").height > 150
    assert "numbers: wholly right" in evaluate(tmp_path, table, *flags).stdout


def test_a_comparison_counts_the_answers_gained_and_lost(tmp_path):
    labels = [LabelledPicture(text, tmp_path, text) for text in "1234"]
    new, old = (compare("", labels, [Prediction(text=text) for text in texts]) for texts in ("1230", "1004"))
    assert new.changes_from(old) == (2, 1)
