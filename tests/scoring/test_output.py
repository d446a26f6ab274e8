import csv
import json
import os
import pty
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from capsserve.bundle import open_bundle
from capsserve.errors import CapsserveError, UsageError
from capsserve.prediction import Prediction
from capsserve.reading.options import ReadOptions
from capsserve.scoring.formats import table_writer
from capsserve.scoring.summary import Summary
from tests.scoring.support import read_csv, read_json_lines, start_scoring, write_digits
from tests.support import SAMPLES, assert_one_line_error, encode, require_program, run_cli

AWKWARD_NAMES = ["=1+1.png", 'a,"b"\nc\r.png', "<script>alert(1)<.png", os.fsdecode(b"caf\xe9.png")]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, score):
    """A folder with every kind of row, scored into each format."""
    top = tmp_path_factory.mktemp("mixed")
    folder = top / "images"
    write_digits(folder, 20, "{label}/{index:02}.png")
    for name in AWKWARD_NAMES:
        write_digits(folder, 1, name)
    (folder / "blank.png").write_bytes(encode(np.full((60, 60), 255, np.uint8)))
    (folder / "pair.png").write_bytes((SAMPLES / "overlap.png").read_bytes())
    noise = encode(np.random.default_rng(0).integers(0, 255, (300, 300), np.uint8), "JPEG")
    (folder / "cut.jpg").write_bytes(noise[: len(noise) // 2])
    (folder / os.fsdecode(b"<b>\xff.png")).write_text("text")
    (folder / ".DS_Store").write_text("clutter")
    for name in ["r.jsonl", "r.PARQUET"]:
        score(folder, top / name)
    return top, score(folder, top / "r.csv", report=top / "r.html")


def test_rows_are_the_predictions_of_the_python_interface(mixed, load):
    top, _ = mixed
    paths = sorted((path for path in (top / "images").rglob("*.*g")), key=os.fsencode)
    rows = read_json_lines(top / "r.jsonl")
    assert [row["source"] for row in rows] == [
        os.fsencode(path.relative_to(top / "images")).decode(errors="backslashreplace") for path in paths
    ]
    for row, prediction in zip(rows, load().predict(paths), strict=True):
        assert list(row) == list(prediction.to_dict())
        assert (row["digits"], row["boxes"]) == (prediction.digits, prediction.boxes)
        assert row["scores"] == pytest.approx(prediction.scores, abs=1e-4)
        assert (row["error"] and row["error"]["code"]) == (prediction.error and prediction.error.code)


def test_the_three_formats_agree(mixed):
    top, _ = mixed
    rows, absent = read_json_lines(top / "r.jsonl"), dict.fromkeys(["text", "digit_confidences", "numbers", "tables"])
    assert parquet.read_table(top / "r.PARQUET").to_pylist() == [absent | row for row in rows]
    for cells, row in zip(read_csv(top / "r.csv"), rows, strict=True):
        assert cells["source"].removeprefix("'") == row["source"]
        assert cells["digits"] == " ".join(map(str, row["digits"]))
        if row["error"]:
            assert cells["error"] == "{code}: {message}".format(**row["error"])
            assert cells["confidence"] == cells["score_0"] == ""
        else:
            assert cells["error"] == ""
            assert [float(cells[f"score_{digit}"]) for digit in range(10)] == row["scores"]


@pytest.mark.parametrize("name", ["=A1", "+1", "-1", "@SUM(1)", "\t=1", "\r=1", "  =1", "'=1"])
def test_a_name_like_a_formula_stays_text(name, tmp_path):
    records = [Prediction(name, labels=[name]).to_dict(), Prediction("'a-b=c").to_dict()]
    table_writer(".csv", [], ReadOptions())(tmp_path / "r.csv", records)
    defused, plain = read_csv(tmp_path / "r.csv")
    assert defused["source"] == defused["labels"] == f"'{name}"
    assert plain["source"] == "'a-b=c"


@given(st.text(st.sampled_from("a=,;'\" \t\r\n\u2028é"), min_size=1))
def test_any_name_comes_back_from_csv_and_no_separator_frees_a_formula(tmp_path_factory, name):
    file = tmp_path_factory.getbasetemp() / "names.csv"
    table_writer(".csv", [], ReadOptions())(file, [Prediction(name).to_dict()])
    assert read_csv(file)[0]["source"] in (name, f"'{name}")
    for separator in ",;\t":
        with file.open(encoding="utf-8", newline="") as stream:
            cells = [cell for row in csv.reader(stream, delimiter=separator) for cell in row]
        assert not any(cell.lstrip().startswith("=") for cell in cells)


def test_the_summary_counts_each_kind_of_row(mixed):
    top, summary = mixed
    rows = read_csv(top / "r.csv")
    sure = sum(float(row["confidence"]) >= 0.9 for row in rows if row["digits"])
    assert (summary.images, summary.empty, summary.failed) == (28, 1, 2)
    assert (summary.read, summary.doubtful) == (sure, 25 - sure)
    right = sum(row["source"].startswith(f"{row['labels']}/") for row in rows)
    assert (summary.labelled, summary.right, summary.skipped.total()) == (20, right, 1)
    assert sum(summary.histogram) == 26


@pytest.mark.parametrize(
    ("path", "labels"),
    [
        ("7/a.png", ["7"]),
        ("test/7/a.png", ["7"]),
        ("7/anna/a.png", ["7"]),
        ("72/a.png", ["7", "2"]),
        ("7_2/a.png", ["7", "2"]),
        ("7.png", None),
        ("2024/a.png", None),
        ("/home/7/scans/a.png", None),
    ],
)
def test_folder_names_are_labels(path, labels):
    assert Summary(open_bundle("digits").manifest, ReadOptions(), {}, 0, 0, 0).expected_labels(path) == labels


def test_min_confidence_marks_rows_for_review(mixed, tmp_path):
    top, _ = mixed
    confidences = sorted(row["confidence"] for row in read_json_lines(top / "r.jsonl") if not row["error"])
    out = tmp_path / "new" / "r.jsonl"
    result = run_cli("score", top / "images", "--out", out, "--min-confidence", confidences[10], "--json")
    assert result.returncode == 3, result.stderr
    rows = [row for row in read_json_lines(out) if not row["error"]]
    marked = [any(warning["code"] == "low_confidence" for warning in row["warnings"]) for row in rows]
    assert marked == [row["confidence"] < confidences[10] for row in rows]
    counts = json.loads(result.stdout)
    assert (counts["doubtful"], counts["failed"], counts["skipped"]) == (sum(marked), 2, 1)
    assert counts["read"] + counts["empty"] + counts["doubtful"] + counts["failed"] == counts["images"] == 28


def test_a_terminal_shows_the_rate_and_the_time_left(folder, tmp_path):
    write_digits(folder, 3)
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with start_scoring(folder, "--out", tmp_path / "r.csv", stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as stream:  # noqa: PTH123 - a descriptor.
            while part := stream.read(4096):
                shown += part
        assert run.wait() == 0
        assert "3 images: 3 read" in run.stdout.read()
    assert re.search(r"━.*3/3 images, [\d,.]+ images/s, 0:00:00 left", shown.decode())


def test_existing_files_are_not_replaced_without_a_flag(score, folder, tmp_path):
    write_digits(folder, 1)
    out, report = tmp_path / "r.csv", tmp_path / "r.html"
    out.write_text("mine")
    report.write_text("mine")
    assert_one_line_error(run_cli("score", folder, "--out", out), 1, "already exists", "--overwrite")
    with pytest.raises(CapsserveError, match=r"r\.html already exists"):
        score(folder, tmp_path / "other.csv", report=report)
    with pytest.raises(CapsserveError, match=r"cannot be resumed without .*r\.csv\.progress"):
        score(folder, out, resume=True)
    assert out.read_text() == report.read_text() == "mine"
    score(folder, out, overwrite=True)
    assert len(read_csv(out)) == 1


def test_wrong_usage_is_refused(score, folder, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(UsageError, match=r"\.csv, \.jsonl, \.parquet"):
        score(folder, tmp_path / "r.ods")
    with pytest.raises(UsageError, match="is a folder"):
        score(folder, tmp_path / "folder.csv", overwrite=True)
    with pytest.raises(UsageError, match=r"end it in \.html"):
        score(folder, tmp_path / "r.csv", report=tmp_path / "r.csv")
    with pytest.raises(UsageError, match="neither a local path nor an s3://"):
        score(folder, "gs://bucket/r.csv")
    with pytest.raises(UsageError, match="choose one"):
        score(folder, tmp_path / "r.csv", resume=True, overwrite=True)


def test_the_report_holds_its_pictures_and_escapes_names(mixed):
    page = (mixed[0] / "r.html").read_text()
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(links) == 27  # All but the file that is text: the JPEG that is cut short shows what it has.
    assert all(link.startswith("data:image/") for link in links)
    assert "<script" not in page
    assert "&lt;b&gt;\\xff.png" in page


@pytest.mark.slow
def test_the_report_shows_in_a_browser(mixed):
    from playwright.sync_api import sync_playwright

    report = (mixed[0] / "r.html").as_uri()
    doubtful = sum((row["confidence"] or 1) < 0.9 for row in read_json_lines(mixed[0] / "r.jsonl"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("dd").all_inner_texts()[:6] == ["28", str(25 - doubtful), "1", str(doubtful), "2", "1"]
        assert (page.locator("#doubtful figure").count(), page.locator("#failures figure").count()) == (26, 2)
        assert page.locator(".histogram div").count() == 20
        assert [url for url in requests if not url.startswith("data:")] == [report]


@pytest.mark.slow
def test_on_another_back_end_the_decoding_processes_send_their_tiles_to_it(tmp_path):
    for backend in ("torch", "onnxruntime"):
        flags = "--backend", backend, "--precision", "fp32", "--out", tmp_path / f"{backend}.csv"
        assert run_cli("score", SAMPLES / "tables", "--tables", *flags).returncode == 0
    on_torch, on_its_own = (read_csv(tmp_path / f"{backend}.csv") for backend in ("torch", "onnxruntime"))
    assert [row["c3"] for row in on_torch] == [row["c3"] for row in on_its_own]
    assert any(row["c3"] for row in on_torch)
