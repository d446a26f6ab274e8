"""Written numbers and templates."""

import json

import pytest
from pyarrow import parquet

from capsserve.errors import CapsserveError, UsageError
from capsserve.reading.template import parse_template
from tests.scoring.support import form_template, read_csv, read_json_lines, write_form
from tests.support import run_cli

TEMPLATE = form_template("zip", "=<b>total, net")
TEMPLATE["regions"][1] |= {"digits": 1}


@pytest.fixture(scope="module")
def numbers(tmp_path_factory, score):
    top = tmp_path_factory.mktemp("numbers")
    for name, number in {"0077/a.png": "0077", "12/swapped.png": "21", "blank.png": ""}.items():
        write_form(top / "images" / name, number)
    (top / "images" / "broken.png").touch()
    for name in ["r.jsonl", "r.parquet"]:
        score(top / "images", top / name, digits="row")
    return top, score(top / "images", top / "r.csv", digits="row", report=top / "r.html")


def test_a_row_keeps_its_leading_zeros_and_repeats_in_every_format(numbers):
    top, _ = numbers
    cells, records = read_csv(top / "r.csv"), read_json_lines(top / "r.jsonl")
    assert [(row["text"], row["digits"]) for row in cells] == [("0077", "0 0 7 7"), ("21", "2 1"), ("", ""), ("", "")]
    assert [record.get("text") for record in records] == ["0077", "21", "", None]
    assert list(map(float, cells[0]["digit_confidences"].split())) == records[0]["digit_confidences"]
    assert [list(map(int, box.split())) for box in cells[0]["boxes"].split("|")] == records[0]["boxes"]
    absent = {"text": None, "digit_confidences": None, "tables": None, "numbers": None}
    assert parquet.read_table(top / "r.parquet").to_pylist() == [absent | record for record in records]


def test_a_row_must_match_its_folder_in_order(numbers):
    top, summary = numbers
    assert (summary.read, summary.empty, summary.failed, summary.labelled, summary.right) == (2, 1, 1, 2, 1)
    assert "<strong>0077</strong>" in (top / "r.html").read_text()


def test_the_summary_says_how_many_numbers_need_review(numbers, score, tmp_path):
    top, _ = numbers
    summary = score(top / "images", tmp_path / "r.jsonl", digits="row", min_confidence=1)
    unsure = sum(not row["error"] and row["confidence"] < 1 for row in read_json_lines(tmp_path / "r.jsonl"))
    assert f"{unsure} answers to review: their confidence is under 1" in summary.lines()


@pytest.fixture(scope="module")
def forms(tmp_path_factory, score):
    top = tmp_path_factory.mktemp("forms")
    write_form(top / "images" / "1" / "a.png", "0042", "7")
    write_form(top / "images" / "b.png", "", "2")
    write_form(top / "images" / "c-cut.png", "11")
    (top / "images" / "d-broken.png").touch()
    (top / "form.json").write_text(json.dumps(TEMPLATE))
    result = run_cli("score", "images", "--out", "r.csv", "--template", "form.json", "--report", "r.html", cwd=top)
    assert result.returncode == 3, result.stderr
    for name in ["r.jsonl", "r.parquet"]:
        summary = score(top / "images", top / name, template=parse_template(TEMPLATE))
    return top, summary


def test_a_template_gives_a_column_per_field_in_every_format(forms):
    top, _ = forms
    total = TEMPLATE["regions"][1]["name"]
    cells, records = read_csv(top / "r.csv"), read_json_lines(top / "r.jsonl")
    assert list(cells[0])[:6] == ["source", "zip", f"'{total}", "confidence", "zip_confidence", "zip_digits"]
    assert [(row["zip"], row[f"'{total}"]) for row in cells] == [("0042", "7"), ("", "2"), ("11", ""), ("", "")]
    assert cells[0]["zip_digits"] == "0 0 4 2"
    assert float(cells[0]["zip_confidence"]) == pytest.approx(records[0]["fields"]["zip"]["confidence"], abs=1e-4)
    assert [record["fields"]["zip"]["text"] for record in records[:3]] == ["0042", "", "11"]
    table = parquet.read_table(top / "r.parquet").to_pydict()
    assert (table["zip"], table[total]) == (["0042", "", "11", None], ["7", "2", "", None])
    assert table["fields"][0]["zip"] | {"source": None} == records[0]["fields"]["zip"]


def test_a_form_with_a_field_that_cannot_be_read_is_doubtful(forms):
    top, summary = forms
    assert (summary.read, summary.empty, summary.doubtful, summary.failed, summary.labelled) == (2, 0, 1, 1, 0)
    page = (top / "r.html").read_text()
    assert "zip: <strong>0042</strong>" in page
    assert "<b>" not in page


def test_resume_tells_templates_by_content(score, folder, tmp_path):
    write_form(folder / "a.png", "0042")
    out, template = tmp_path / "r.csv", form_template("zip")
    score(folder, out, template=parse_template(template))
    write_form(folder / "b.png", "77")
    (region,) = template["regions"]
    for change in [{"name": "code"}, {"box": [0, 0, 399, 100]}, {"digits": "auto"}, {"length": 4}]:
        with pytest.raises(CapsserveError, match="was started with another --template"):
            score(folder, out, resume=True, template=parse_template({"regions": [region | change]}))
    with pytest.raises(CapsserveError, match="--template"):
        score(folder, out, resume=True)
    spelled_out = {"format_version": 1, "regions": [{"digits": "number", "length": None} | region]}
    assert score(folder, out, resume=True, template=parse_template(spelled_out)).scored == 1
    assert [row["zip"] for row in read_csv(out)] == ["0042", "77"]


@pytest.mark.parametrize(
    ("out", "name"), [("r.csv", "source"), ("r.csv", "zip_confidence"), ("r.parquet", "fields"), ("r.parquet", "error")]
)
def test_a_field_never_hides_another_column(out, name, score, folder, tmp_path):
    with pytest.raises(UsageError, match=f"two columns named '{name}'"):
        score(folder, tmp_path / out, template=parse_template(form_template("zip", name)))
    assert list(tmp_path.iterdir()) == [folder]
