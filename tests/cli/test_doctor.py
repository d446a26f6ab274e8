import json

import pytest

from tests.export.support import without_gpu
from tests.support import assert_one_line_error, run_cli

pytestmark = without_gpu


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that comes before the installed packages, and hides PyTorch."""
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


def findings(result):
    return {finding["subject"]: (finding["status"], finding["detail"]) for finding in json.loads(result.stdout)}


def test_doctor_says_what_runs_and_why_the_rest_does_not(site):
    result = run_cli("doctor", "--json")
    assert result.returncode == 0, result.stdout
    found = findings(result)
    assert "with onnxruntime on cpu" in found["auto"][1]
    assert found["torch on cpu"][0] == "unavailable"
    assert "capsserve[train]" in found["torch on cpu"][1]
    for backend in ("onnxruntime", "tensorrt", "torch"):
        assert "NVIDIA driver" in found[f"{backend} on cuda"][1]


def test_doctor_notices_two_onnx_runtimes_even_if_neither_imports(site):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (site / f"{name}-1.32.0.dist-info").mkdir()
        (site / f"{name}-1.32.0.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 1.32.0\n")
    (site / "onnxruntime.py").write_text("raise ImportError('undefined symbol')")
    result = run_cli("doctor")
    assert_one_line_error(result, 1, "ONNX Runtime", "onnxruntime on cpu")
    assert "pip uninstall onnxruntime onnxruntime-gpu" in result.stdout
    assert "undefined symbol" in result.stdout


def test_doctor_names_a_damaged_bundle(tmp_path):
    (tmp_path / "model.json").write_text("{")
    result = run_cli("doctor", "--model", tmp_path, "--json")
    assert result.returncode == 1
    assert "is damaged" in findings(result)["model"][1]
