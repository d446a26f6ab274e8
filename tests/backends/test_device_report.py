import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def report(tmp_path, *flags):
    command = [sys.executable, "-m", "benchmarks.device.report", "--device", "cpu", "--out", tmp_path / "r.md", *flags]
    code = subprocess.run(command, cwd=ROOT, capture_output=True, check=False).returncode
    rows = (
        line.split("|")[1:3] for line in (tmp_path / "r.md").read_text().split("\n## ")[0].splitlines() if "|" in line
    )
    return code, {name.strip(): status.strip() for name, status in rows}


def test_it_goes_on_past_a_failure(tmp_path):
    code, results = report(tmp_path, "--model", "missing", "--minutes", "30")
    assert (code, results["missing, torch, fp32"], results["speed"], results["training"]) == (
        1,
        "FAILED",
        "FAILED",
        "passed",
    )
    assert "unknown model 'missing'" in (tmp_path / "r.md").read_text()


def test_it_writes_its_report_when_the_time_is_up(tmp_path):
    code, results = report(tmp_path, "--minutes", "0.002")
    assert (code, results["training"]) == (1, "OUT OF TIME")
