import json
import os
import subprocess
import sys

import pytest

from capsserve.backends.self_check import REFERENCE_FILE, read_reference, write_reference
from capsserve.bundle import seal_bundle
from capsserve.export.bench.pictures import composed_pictures
from tests.export.support import export, random_bundle, without_gpu
from tests.support import SAMPLES, assert_one_line_error, require_program, run_cli

QUICKLY = "--seconds", 0, "--threads", 1, "--device", "cpu"


@pytest.fixture
def tiny(tmp_path):
    return export(random_bundle(tmp_path / "tiny"), tmp_path / "out")


@pytest.mark.slow
def test_bench_exports_checks_and_times_beside_the_baselines(tiny):
    result = run_cli("bench", "-m", tiny.folder, "--batch", 1, "--batch", 20, "--precision", "fp16", "--json", *QUICKLY)
    assert result.returncode == 0, result.stderr
    rows = [row for row in map(json.loads, result.stdout.splitlines()) if row["backend"] != "OpenVINO"]
    kinds = [("stock export", "fp32"), ("torch eager", "fp32"), ("onnxruntime", "fp16")]
    assert [(row["batch"], row["backend"], row["precision"]) for row in rows] == [
        (batch, *kind) for batch in (1, 20) for kind in kinds
    ]
    for row in rows:
        assert row["images_per_second"] == pytest.approx(1000 * row["batch"] / row["p50_ms"])
        assert row["p50_ms"] <= row["p99_ms"]
        assert row["difference"] < 0.02
    assert rows[2]["speedup"] == pytest.approx(rows[0]["p50_ms"] / rows[2]["p50_ms"])
    assert rows[2]["peak_memory_mb"] < rows[1]["peak_memory_mb"]  # Only PyTorch's process holds PyTorch.


@pytest.mark.slow
def test_int8_stands_beside_the_peers_own_int8_and_no_peer_calls_out(only_loopback, tmp_path):
    trace = [require_program("strace"), "-f", "--seccomp-bpf", "-e", "trace=connect", "-o", tmp_path / "calls"]
    command = [
        *only_loopback,
        *trace,
        sys.executable,
        "-m",
        "capsserve",
        "bench",
        "-m",
        "digits",
        "--batch",
        2,
        "--json",
    ]
    # OpenVINO keeps quiet in CI by itself.
    environment = {name: value for name, value in os.environ.items() if name != "CI"} | {"HOME": str(tmp_path)}
    printed = subprocess.check_output([*map(str, [*command, *QUICKLY])], env=environment, text=True)
    differences = {
        (row["backend"], row["precision"]): row["difference"] for row in map(json.loads, printed.splitlines())
    }
    for name in ("stock export", "OpenVINO", "onnxruntime"):
        assert differences[name, "fp32"] < 1e-4 < differences[name, "int8"]
    assert "AF_INET" not in (tmp_path / "calls").read_text()


@pytest.mark.slow
def test_bench_runs_without_torch_and_fails_on_wrong_answers(tiny, tmp_path, monkeypatch):
    images, outputs = read_reference(tiny)
    write_reference(tiny.folder, (images * 255).round().astype("uint8"), outputs | {"poses": -outputs["poses"]})
    assert seal_bundle(tiny.folder, tiny.manifest).manifest.files[REFERENCE_FILE] != tiny.manifest.files[REFERENCE_FILE]
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = run_cli("bench", "-m", tiny.folder, "--batch", 2, *QUICKLY)
    assert "capsserve[train]" in result.stderr
    assert "| onnxruntime |" in result.stdout
    assert_one_line_error(result, 1, "differ from PyTorch")


@without_gpu
def test_a_gpu_benchmark_never_runs_on_the_cpu():
    assert_one_line_error(run_cli("bench", "--device", "cuda"), 1, "cannot measure on a GPU")


def test_whole_pictures_are_timed_with_the_share_that_a_gpu_could_take(tmp_path):
    result = run_cli("bench", "--pictures", SAMPLES / "tables", "--pictures", SAMPLES / "seven.png", "--json", *QUICKLY)
    table, digit = map(json.loads, result.stdout.splitlines())
    assert (table["pictures"], digit["device"]) == (str(SAMPLES / "tables"), "cpu")
    assert all(0 < row["network_share"] < 1 for row in (table, digit))
    assert_one_line_error(run_cli("bench", "--pictures", tmp_path), 2, "no picture")


def test_the_composed_pictures_are_what_their_names_say(load):
    digit, number, page = (load("digits").predict(picture) for [picture] in composed_pictures().values())
    assert (digit.kind, len(number.digits), [len(row) for row in page.tables[0].rows]) == ("digit", 4, [6] * 20)
