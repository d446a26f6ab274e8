import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from capsserve.bundle import open_bundle, seal_bundle
from capsserve.errors import CapsserveError
from capsserve.scoring.runners import LocalRunner
from tests.scoring.support import read_csv, read_json_lines, write_digits


def test_resume_starts_a_run_and_then_follows_the_folder(score, folder):
    out = folder / "r.csv"
    write_digits(folder, 3)
    for name in ["mended.png", "removed.png", "still bad.png"]:
        (folder / name).write_text("text")
    (folder / "link.png").symlink_to("../late.png")
    assert score(folder, out, resume=True).failed == 4

    write_digits(folder, 1, "0000 added.png")
    write_digits(folder, 1, "mended.png")
    write_digits(folder.parent, 1, "late.png")
    (folder / "removed.png").unlink()
    (folder / "0002.png").write_bytes((folder / "0001.png").read_bytes())
    os.utime(folder / "0002.png", (1, 1))
    (folder / "0001.png").unlink()
    summary = score(folder, out, resume=True)
    assert [(row["source"], row["digits"]) for row in read_csv(out)] == [
        ("0000 added.png", "7"),
        ("0000.png", "7"),
        ("0001.png", "2"),
        ("0002.png", "2"),
        ("link.png", "7"),
        ("mended.png", "7"),
        ("still bad.png", ""),
    ]
    assert (summary.scored, summary.skipped.total()) == (4, 0)
    assert "3 rows kept from the earlier run, 1 of them for files now gone" in summary.lines()

    before = out.read_bytes()
    assert score(folder, out, resume=True).scored == 0
    assert out.read_bytes() == before


@pytest.fixture(scope="module")
def finished(tmp_path_factory, score):
    top = tmp_path_factory.mktemp("finished")
    write_digits(top / "images", 2)
    score(top / "images", top / "r.csv")
    return top


@pytest.fixture
def top(finished, tmp_path):
    """A finished run, moved together with its folder."""
    return shutil.copytree(finished, tmp_path / "moved")


def test_a_run_can_move_with_its_folder(score, top):
    assert score(top / "images", top / "r.csv", resume=True).scored == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"digits": 1}, "with --digits auto"),
        ({"raw": True}, "without --raw"),
        ({"min_confidence": 0.0}, "without --min-confidence"),
    ],
)
def test_resume_refuses_other_options(change, cause, score, top):
    before = {path: path.read_bytes() for path in top.glob("r.*")}
    with pytest.raises(CapsserveError, match=f"was started {cause}: resume with the same"):
        score(top / "images", top / "r.csv", resume=True, **change)
    assert {path: path.read_bytes() for path in top.glob("r.*")} == before


def test_resume_tells_models_by_content(score, top):
    bundle = open_bundle("digits")
    for name in ["same", "changed"]:
        shutil.copytree(bundle.folder, top / name)
    seal_bundle(top / "changed", bundle.manifest.model_copy(update={"labels": tuple("abcdefghij")}))
    assert score(top / "images", top / "r.csv", resume=True, model=str(top / "same")).scored == 0
    with pytest.raises(CapsserveError, match="with another version of model digits"):
        score(top / "images", top / "r.csv", resume=True, model=str(top / "changed"))


def test_resume_refuses_another_folder(score, top):
    write_digits(top / "other", 1)
    with pytest.raises(CapsserveError, match=r"was started on folder .*images"):
        score(top / "other", top / "r.csv", resume=True)


def test_an_overwrite_that_cannot_start_loses_nothing(score, top):
    (top / "empty").mkdir()
    with pytest.raises(CapsserveError, match="has no images"):
        score(top / "empty", top / "r.csv", overwrite=True)
    assert score(top / "images", top / "r.csv", resume=True).scored == 0


def test_removing_a_finished_result_starts_afresh(score, top):
    (top / "r.csv").unlink()
    assert score(top / "images", top / "r.csv", digits=1).scored == 2


def test_a_run_that_failed_before_its_first_row_needs_no_flag(score, folder, tmp_path, monkeypatch):
    write_digits(folder, 1)
    with monkeypatch.context() as patch:
        patch.setattr(LocalRunner, "score", lambda *_: (rows for rows in ()))
        with pytest.raises(CapsserveError, match="came back without a row"):
            score(folder, tmp_path / "r.csv")
    assert score(folder, tmp_path / "r.csv").scored == 1


def test_a_newer_progress_format_is_refused(score, top):
    with closing(sqlite3.connect(top / "r.csv.progress")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(CapsserveError, match=r"r\.csv\.progress has format version 2, newer than this release's 1"):
        score(top / "images", top / "r.csv", resume=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b'"digits":[', b'"digits":!'),
    ],
)
def test_a_damaged_progress_file_is_named_and_can_be_overwritten(damage, score, top):
    (top / "r.csv.progress").write_bytes(damage((top / "r.csv.progress").read_bytes()))
    with pytest.raises(CapsserveError, match=r"r\.csv\.progress is damaged"):
        score(top / "images", top / "r.csv", resume=True)
    assert score(top / "images", top / "r.csv", overwrite=True).scored == 2


def test_rows_of_another_preparation_are_read_again_and_kept_only_if_they_cannot_be(
    folder, score, tmp_path, monkeypatch
):
    first, spoilt, gone = write_digits(folder, 3)
    with monkeypatch.context() as earlier:
        earlier.setattr("capsserve.scoring.job.PREPARATION_VERSION", "another release")
        score(folder, tmp_path / "r.jsonl")
    with closing(sqlite3.connect(tmp_path / "r.jsonl.progress")) as database, database:
        marked = "json_set(CAST(prediction AS TEXT), '$.confidence', 0.125)"
        database.execute(f"UPDATE rows SET prediction = CAST({marked} AS BLOB)")
    (folder / gone).unlink()
    status, content = (folder / spoilt).stat(), (folder / spoilt).read_bytes()

    def resumed_with(content):
        (folder / spoilt).write_bytes(content)
        os.utime(folder / spoilt, ns=(status.st_mtime_ns, status.st_mtime_ns))
        summary = score(folder, tmp_path / "r.jsonl", resume=True)
        kept = [row["source"] for row in read_json_lines(tmp_path / "r.jsonl") if row["confidence"] == 0.125]
        return summary.scored, summary.outdated, kept

    assert resumed_with(bytes(len(content))) == (2, 2, [spoilt, gone])
    assert resumed_with(content) == (1, 1, [gone])
    assert read_json_lines(tmp_path / "r.jsonl")[0]["source"] == first
