"""The real program, stopped in each way that a run gets stopped."""

import os
import random
import resource
import signal
import time
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from capsserve.errors import CapsserveError
from capsserve.scoring.isolation import Crash, IsolatedPool
from tests.scoring.support import has_ended, read_csv, sleep_each, start_scoring, wait_for, write_digits
from tests.support import assert_one_line_error, run_cli


@pytest.fixture(scope="module")
def long_run(tmp_path_factory, score):
    """A folder whose last file is decoded only after the first batch has been saved, and its undisturbed result."""
    top = tmp_path_factory.mktemp("long")
    write_digits(top / "images", 20)
    # Files that fail at once fill the batches without costing inference.
    for index in range(800):
        (top / "images" / f"{index:04}-empty.png").touch()
    write_digits(top / "images", 1, "stall.png")
    score(top / "images", top / "r.csv")
    return top / "images", (top / "r.csv").read_bytes()


@contextmanager
def stalled_run(folder, out, faults):
    faults.gate.touch()
    try:
        with start_scoring(folder, "--out", out, "--workers", 1, env=faults.environment) as run:
            wait_for(lambda: faults.stalled() or run.poll() is not None)
            assert run.poll() is None, run.stderr.read()
            yield run
    finally:
        faults.gate.unlink(missing_ok=True)


def test_ctrl_c_keeps_what_was_scored(long_run, faults, score, tmp_path):
    (folder, expected), out = long_run, tmp_path / "r.csv"
    with stalled_run(folder, out, faults) as run:
        os.killpg(run.pid, signal.SIGINT)
        _, errors = run.communicate()
    assert run.returncode == 130
    assert "--resume" in errors
    assert "Traceback" not in errors
    assert not out.exists()
    with pytest.raises(CapsserveError, match="has an unfinished run"):
        score(folder, out)
    assert 0 < score(folder, out, resume=True).scored < 821
    assert out.read_bytes() == expected


def test_kill_9_keeps_what_was_saved_and_leaves_no_process(long_run, faults, score, tmp_path):
    (folder, expected), out = long_run, tmp_path / "r.csv"
    with stalled_run(folder, out, faults) as run:
        children = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        run.wait()
        assert 0 < score(folder, out, resume=True).scored < 821
    assert out.read_bytes() == expected
    wait_for(lambda: all(map(has_ended, children)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["faults", "r.csv", "r.csv.progress"]


def test_neither_a_second_run_nor_a_killed_decoder_disturbs_a_run(long_run, faults, score, tmp_path):
    (folder, expected), out = long_run, tmp_path / "r.csv"
    with stalled_run(folder, out, faults) as run:
        with pytest.raises(CapsserveError, match="another run is writing"):
            score(folder, out, overwrite=True)
        faults.stalled()[0].kill()
        faults.gate.unlink()
        run.communicate()
    assert out.read_bytes() == expected


def test_a_crashing_decoder_costs_one_row(folder, faults, tmp_path):
    names = write_digits(folder, 5) + write_digits(folder, 1, "0002-crash.png")
    result = run_cli("score", folder, "--out", tmp_path / "r.csv", env=faults.environment)
    assert result.returncode == 3, result.stderr
    errors = {row["source"]: row["error"] for row in read_csv(tmp_path / "r.csv")}
    crash = "decoder_crashed: 0002-crash.png stopped its decoder (Aborted)"
    assert errors == dict.fromkeys(names, "") | {"0002-crash.png": crash}


def test_an_item_that_hangs_is_given_up():
    with closing(IsolatedPool(sleep_each, 1, patience=0.05)) as pool:
        assert pool.submit([600]).result() == [Crash("no answer in 0.05 s")]


def test_an_item_that_raises_does_not_fail_its_neighbours():
    with closing(IsolatedPool(sleep_each, 1)) as pool:
        assert pool.submit([0, -1, 0]).result() == [0, Crash("ValueError: sleep length must be non-negative"), 0]


def limited_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_loses_nothing(long_run, score, tmp_path):
    (folder, expected), out = long_run, tmp_path / "r.csv"
    result = run_cli("score", folder, "--out", out, preexec_fn=limited_to(200_000))
    assert_one_line_error(result, 1, "cannot write", "--resume")
    assert not out.exists()
    assert 0 < score(folder, out, resume=True).scored < 821
    assert out.read_bytes() == expected


def test_a_disk_that_fills_while_the_table_is_written_keeps_the_old_one(long_run, score, tmp_path, monkeypatch):
    (folder, expected), out = long_run, tmp_path / "r.csv"
    out.write_text("old")

    def full(_descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(CapsserveError, match=r"No space left on device.*--resume"):
            score(folder, out, overwrite=True)
    assert out.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.csv", "r.csv.progress"]
    assert score(folder, out, resume=True).scored == 0
    assert out.read_bytes() == expected


@pytest.mark.slow
def test_kills_at_random_moments_end_with_every_image_once(folder, score, tmp_path):
    names, out = write_digits(folder, 3000), tmp_path / "r.csv"
    moments = random.Random(0)
    for _ in range(8):
        with start_scoring(folder, "--out", out, "--resume") as run:
            wait_for((tmp_path / "r.csv.progress").exists)
            time.sleep(moments.uniform(0, 2))  # Any moment must do, so no outcome depends on this.
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
        assert not out.exists() or len(read_csv(out)) == len(names)
    assert score(folder, out, resume=True).failed == 0
    assert [row["source"] for row in read_csv(out)] == names
