import sqlite3
from contextlib import closing

import pytest
from pyarrow import parquet

from capsserve import CapsserveError
from tests.images.pages import number, paged, scanned, with_password
from tests.scoring.support import read_csv
from tests.support import run_cli


def rows(path):
    return [(row["source"], row["page"], row["text"] or row["error"].partition(":")[0]) for row in read_csv(path)]


@pytest.fixture
def files(folder):
    (folder / "a.pdf").write_bytes(paged(["407", "12", "9053"], "PDF"))
    (folder / "a.pdf.png").write_bytes(scanned(number("75")))
    (folder / "b.tif").write_bytes(paged(["31", "26"], "TIFF"))
    (folder / "locked.pdf").write_bytes(with_password(paged(["1"], "PDF")))
    return folder


def test_with_pages_first_a_pdf_is_read_whole_and_unread_pages_of_a_tiff_are_counted(files, tmp_path):
    result = run_cli("score", files, "--out", tmp_path / "r.csv", "--pages", "first", "--report", tmp_path / "r.html")
    assert result.returncode == 3
    assert rows(tmp_path / "r.csv") == [
        *[("a.pdf", "1", "407"), ("a.pdf", "2", "12"), ("a.pdf", "3", "9053")],
        *[("a.pdf.png", "", "75"), ("b.tif", "", "31"), ("locked.pdf", "", "encrypted_file")],
    ]
    for stream in (result.stdout, result.stderr):
        assert "pages not read: 1; leave --pages out" in stream
    assert "a.pdf, page 2" in (tmp_path / "r.html").read_text()
    assert (tmp_path / "r.html").read_text().count("data:image/webp") == 5


def test_with_no_option_every_page_has_a_row(files, tmp_path, score):
    summary = score(files, tmp_path / "r.csv")
    assert rows(tmp_path / "r.csv")[2:6] == [
        ("a.pdf", "3", "9053"),
        ("a.pdf.png", "", "75"),
        ("b.tif", "1", "31"),
        ("b.tif", "2", "26"),
    ]
    assert ({row["kind"] for row in read_csv(tmp_path / "r.csv")}, summary.unread_pages) == ({"number", ""}, 0)


def test_all_pages_are_numbered_in_parquet(files, tmp_path, score):
    summary = score(files, tmp_path / "r.parquet", digits="row", pages="all")
    table = parquet.read_table(tmp_path / "r.parquet").to_pydict()
    assert (table["page"], table["text"][4:6], summary.unread_pages) == ([1, 2, 3, 1, 1, 2, None], ["31", "26"], 0)


def test_a_run_resumes_within_a_file_and_follows_one_that_has_changed(files, tmp_path, score):
    out = tmp_path / "r.csv"
    score(files, out, digits="row")
    whole = rows(out)
    with closing(sqlite3.connect(f"{out}.progress")) as progress, progress:
        progress.execute("DELETE FROM rows WHERE path = ?", [b"a.pdf\x000003"])
    assert (score(files, out, digits="row", resume=True).scored, rows(out)) == (1, whole)
    with pytest.raises(CapsserveError, match="without --pages"):
        score(files, out, digits="row", resume=True, pages="all")
    (files / "a.pdf").write_bytes(paged(["62"], "PDF"))
    score(files, out, digits="row", resume=True)
    assert rows(out) == [("a.pdf", "1", "62"), *whole[3:]]
