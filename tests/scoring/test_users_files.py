"""`--resume` beside a user who edits results and renames scans."""

import os
import shutil
from pathlib import Path

import openpyxl
import pytest
from pyarrow import parquet

from capsserve.errors import CapsserveError
from capsserve.scoring.progress import Progress
from capsserve.scoring.runners import LocalRunner
from tests.compatibility.freeze import STORED
from tests.images.pages import paged
from tests.scoring.support import read_csv, write_digits
from tests.support import DATA, assert_one_line_error, run_cli


def edit(result):
    if result.suffix == ".xlsx":
        book = openpyxl.load_workbook(result)
        book.create_sheet("mine")
        book.save(result)
    elif result.suffix == ".parquet":
        parquet.write_table(parquet.read_table(result).slice(1), result)
    else:
        result.write_bytes(result.read_bytes().replace(b"0.png", b"9.png"))
    return result.read_bytes()


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_an_edited_result_is_kept_and_an_untouched_one_brought_up_to_date(name, score, folder, tmp_path):
    out, report = tmp_path / name, tmp_path / "r.html"
    for index in range(2):
        write_digits(folder, 1, f"{index}.png")
        assert score(folder, out, report=report, resume=True).scored == 1
    edited = edit(out)
    assert_one_line_error(run_cli("score", folder, "--out", out, "--resume"), 1, f"{name} was changed", "rename it")
    assert out.read_bytes() == edited
    out.rename(tmp_path / f"mine-{name}")
    summary = score(folder, out, report=report, resume=True)
    assert (summary.images, summary.scored, out.exists()) == (2, 0, True)


def test_a_report_replaces_no_other_page(score, folder, tmp_path):
    write_digits(folder, 1)
    (page := tmp_path / "index.html").write_text("mine")
    for _ in ("a new run", "a finished one"):
        with pytest.raises(CapsserveError, match=r"index\.html was changed, or not written by this run"):
            score(folder, tmp_path / "r.csv", report=page, resume=True)
        score(folder, tmp_path / "r.csv", resume=True)
    assert page.read_text() == "mine"


def test_an_edit_during_a_run_is_kept(score, folder, tmp_path, monkeypatch):
    out, scoring = tmp_path / "r.csv", LocalRunner.score
    write_digits(folder, 1, "0.png")
    score(folder, out)
    write_digits(folder, 1, "1.png")
    monkeypatch.setattr(LocalRunner, "score", lambda *arguments: edit(out) and scoring(*arguments))
    with pytest.raises(CapsserveError, match="was changed"):
        score(folder, out, resume=True)
    assert [row["source"] for row in read_csv(out)] == ["9.png"]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_run_that_is_stopped_as_it_replaces_its_result_resumes(replaced, score, folder, tmp_path, monkeypatch):
    def stop(draft, target):
        if replaced:
            os.replace(draft, target)  # noqa: PTH105 - the method is what is patched.
        raise KeyboardInterrupt

    write_digits(folder, 1)
    score(folder, tmp_path / "r.csv")
    write_digits(folder, 1, "added.png")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop)
        with pytest.raises(KeyboardInterrupt):
            score(folder, tmp_path / "r.csv", resume=True)
    assert score(folder, tmp_path / "r.csv", resume=True).images == 2


@pytest.mark.parametrize("name", ["scores.csv", "scores.xlsx", "scores.parquet", "scores.jsonl"])
def test_a_result_of_release_2_is_resumed_unless_it_was_edited(name, score, tmp_path):
    shutil.copytree(STORED / "v1" / "pictures", tmp_path / "pictures")
    for file in (DATA / "release-2").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    out, original = tmp_path / name, (tmp_path / name).read_bytes()
    (tmp_path / "scores.progress").rename(f"{out}.progress")
    options = {"model": str(STORED / "v1" / "bundle"), "report": tmp_path / "report.html", "resume": True}
    edited = edit(out)
    with pytest.raises(CapsserveError, match="was changed"):
        score(tmp_path / "pictures", out, **options)
    assert out.read_bytes() == edited
    out.write_bytes(original)
    assert score(tmp_path / "pictures", out, **options).scored == 3


def test_the_rows_of_a_renamed_file_follow_it_even_through_an_interruption(score, folder, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    out = tmp_path / "r.csv"
    (folder / "a.pdf").write_bytes(paged(["407", "12"], "PDF"))
    (folder / "a.pdf.pdf").write_bytes(paged(["5"], "PDF"))
    score(folder, out, digits="number")
    (folder / "done").mkdir()
    (folder / "a.pdf").rename(folder / "done" / "b.pdf")
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "arrivals", stop)
        with pytest.raises(KeyboardInterrupt):
            score(folder, out, digits="number", resume=True)
    score(folder, out, digits="number", resume=True)
    rows = [(row["source"], row["text"]) for row in read_csv(out)]
    assert rows == [("a.pdf.pdf", "5"), ("done/b.pdf", "407"), ("done/b.pdf", "12")]


def test_a_removed_file_is_marked_and_not_taken_for_another_of_its_size_and_time(score, folder, tmp_path):
    names = write_digits(tmp_path / "archive", 2)
    for name in names:
        shutil.rmtree(folder)
        folder.mkdir()
        (folder / name).write_bytes((tmp_path / "archive" / name).read_bytes().ljust(2000, b"\0"))
        os.utime(folder / name, (1, 1))
        score(folder, tmp_path / "r.csv", resume=True)
    rows = [(row["source"], row["digits"], row["warnings"].partition(":")[0]) for row in read_csv(tmp_path / "r.csv")]
    assert rows == [(names[0], "7", "file_gone"), (names[1], "2", "")]


def test_a_file_that_a_later_list_leaves_out_is_not_gone(folder, tmp_path):
    [name] = write_digits(folder, 1)
    shutil.copy2(folder / name, folder / "copy.png")
    for listed in (name, "copy.png"):
        run_cli("score", "-", "--out", tmp_path / "r.csv", "--resume", input=listed, cwd=folder)
    assert [(row["source"], row["warnings"]) for row in read_csv(tmp_path / "r.csv")] == [(name, ""), ("copy.png", "")]
