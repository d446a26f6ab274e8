"""Which of a model's graphs runs, and what int8 costs."""

import json

import numpy as np
import pytest

import capsserve
from capsserve import cpus
from capsserve.backends.self_check import read_reference
from capsserve.bundle import open_bundle
from capsserve.errors import UsageError
from capsserve.evaluation.datasets import read_idx_set
from capsserve.evaluation.pairs import make_pairs
from capsserve.images.decode import Decoded
from capsserve.images.search import find_line
from capsserve.images.settings import Limits
from capsserve.model import Model
from capsserve.reading.options import ReadOptions
from tests.support import SAMPLES, assert_one_line_error, run_cli

WITH_INT8 = ["digits", "numbers", "finder"]


@pytest.fixture
def processor(tmp_path, monkeypatch):
    """Describe the processor as Linux does."""
    monkeypatch.setattr(cpus, "_DESCRIPTION", tmp_path / "cpuinfo")
    monkeypatch.setattr(cpus.platform, "system", lambda: "Linux")
    return (tmp_path / "cpuinfo").write_text


@pytest.mark.parametrize(
    ("description", "precision"),
    [
        ("flags : avx2 avx512f avx512_vnni", "int8"),
        ("flags : avx2 avx_vnni", "int8"),
        ("Features : fp asimd asimddp", "int8"),
        ("flags : avx2 avx512f avx512bw", "fp32"),
        ("Features : fp asimd", "fp32"),
    ],
)
def test_auto_takes_int8_only_where_the_processor_has_a_dot_product(processor, description, precision):
    processor(description)
    assert capsserve.load(device="cpu").precision == precision
    assert capsserve.load("capsnet-mnist", device="cpu").precision == "fp32"


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_named_precision_holds_for_every_network_on_the_way(precision):
    model, other = (
        Model("digits", device="cpu", precision=each) for each in (precision, {"fp32": "int8"}.get(precision, "fp32"))
    )
    assert (model.backend.precision, model.network("lines").backend.precision) == (precision, precision)
    found = [
        find_line(Decoded(SAMPLES / "number.png", Limits()), each.context(ReadOptions()).finder)
        for each in (model, other)
    ]
    assert found[0].presence != found[1].presence
    assert found[0].presence == pytest.approx(found[1].presence, abs=0.05)


@pytest.mark.parametrize("name", WITH_INT8)
def test_int8_does_not_depend_on_the_batch(name):
    model, (images, _) = capsserve.load(name, device="cpu", precision="int8"), read_reference(open_bundle(name))
    together = model.infer(np.concatenate([images] * 5))["scores"]
    alone = np.concatenate([model.infer(image[None])["scores"] for image in images] * 5)
    np.testing.assert_allclose(together, alone, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "capsnet-mnist", "precision": "int8"}, "capsserve export --precision int8"),
        ({"backend": "torch", "precision": "int8"}, "runs in fp32 with torch"),
        ({"precision": "fp8"}, "choose from auto, fp32, int8"),
    ],
)
def test_a_precision_that_cannot_be_had_is_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        capsserve.load(device="cpu", **options)


def test_the_flag_reaches_predict_and_score(tmp_path, load):
    (tmp_path / "seven.png").write_bytes((SAMPLES / "seven.png").read_bytes())
    for precision in ("fp32", "int8"):
        expected = load("digits", device="cpu", precision=precision).predict(SAMPLES / "seven.png").confidence
        flags, out = ("--precision", precision, "--device", "cpu"), tmp_path / f"{precision}.jsonl"
        assert json.loads(run_cli("predict", tmp_path / "seven.png", "--json", *flags).stdout)["confidence"] == expected
        assert run_cli("score", tmp_path, "--out", out, *flags).returncode == 0
        assert json.loads(out.read_text())["confidence"] == expected
    assert_one_line_error(run_cli("predict", SAMPLES / "seven.png", "--precision", "half"), 2, "precision is 'half'")


@pytest.mark.slow
def test_int8_costs_next_to_nothing_on_mnist_and_on_pairs(large_data, load):
    images, labels = read_idx_set(large_data / "data", "test")
    pairs = make_pairs(images, labels, 10_000)
    for pictures, truth, most in ((images, labels[:, None], 0.0005), (pairs.images, pairs.labels, 0.002)):
        exact, quantised = (
            np.mean((np.sort(scores.argsort()[:, -truth.shape[1] :]) != np.sort(truth)).any(axis=1))
            for precision in ("fp32", "int8")
            for scores in [load("digits", device="cpu", precision=precision).infer(pictures[:, None] / 255)["scores"]]
        )
        assert quantised - exact <= most + 1e-9
