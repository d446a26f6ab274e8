"""The four matrix-capsule bundles, as they are served."""

import numpy as np
import pytest

from capsserve.bundle import open_bundle
from capsserve.drawing.explanation import draw_explanation
from capsserve.evaluation.datasets import read_idx_set
from capsserve.model import Model
from capsserve.reading.options import ReadOptions
from tests.support import MNIST_SAMPLE, SAMPLES, run_benchmark

MODELS = ["em-mnist", "vb-mnist", "uncertainty-mnist", "star-mnist"]
every_model = pytest.mark.parametrize("name", MODELS)


def scores(model, digits):
    return model.infer(digits[:, None] / 255)["scores"]


@every_model
def test_a_bundle_is_under_a_megabyte(name):
    assert sum(path.stat().st_size for path in open_bundle(name).folder.iterdir()) < 1_000_000


@every_model
def test_the_graph_matches_pytorch_alone_and_in_a_batch(name, load, mnist):
    digits = mnist[0][:21]
    expected = scores(load(name, "torch", "cpu"), digits)
    np.testing.assert_allclose(scores(load(name, device="cpu"), digits), expected, atol=1e-4)
    np.testing.assert_allclose(scores(load(name, device="cpu"), digits[5:6]), expected[5:6], atol=1e-4)


@every_model
def test_it_reads_a_picture(name, load):
    assert load(name).predict(SAMPLES / "seven.png").digits == [7]


@pytest.mark.slow
@every_model
def test_mnist_error_is_the_manifests_and_at_most_one_and_a_half_percent(name, load, large_data):
    digits, labels = read_idx_set(large_data / "data" / "mnist", "test")
    error = np.mean(scores(load(name), digits).argmax(axis=1) != labels)
    assert error == pytest.approx(open_bundle(name).manifest.accuracy[0].error, abs=3e-4)
    assert error <= 0.015


def test_the_capsule_vae_draws_varied_examples_that_another_model_can_read(load, mnist):
    model, digits = Model("vb-mnist"), mnist[1][:10].tolist() * 10
    poses = np.tile(model.infer(mnist[0][:10, None] / 255)["poses"], (10, 1, 1))
    drawn = model.reconstruct(np.random.RandomState(0).normal(poses).astype(np.float32), digits)
    assert np.mean(load("em-mnist").infer(drawn)["scores"].argmax(axis=1) == digits) > 0.8
    assert drawn[::10].std(axis=0).max() > 0.1


def test_explain_adds_samples_for_a_capsule_vae():
    model, options = Model("vb-mnist"), ReadOptions(poses=True, crop=True)
    [prediction] = model.read([SAMPLES / "seven.png"], options)
    with_samples = draw_explanation(model, prediction)
    architecture = model.manifest.architecture.model_copy(update={"variational": False})
    model.manifest = model.manifest.model_copy(update={"architecture": architecture})
    samples = np.asarray(with_samples.convert("L"))[draw_explanation(model, prediction).height :]
    assert (samples < 40).mean() > 0.2


@pytest.mark.slow
def test_the_comparison_has_a_row_for_each_model():
    output = run_benchmark("routers", "--data", MNIST_SAMPLE, "--count", 100)
    rows = {line.split()[1]: line.split("|")[1:-1] for line in output.splitlines() if "|" in line}
    for name in ["capsnet-mnist", *MODELS]:
        plain, warped, hidden = (float(cell.strip(" %")) for cell in rows[name][4:7])
        assert plain <= 4
        assert warped < 30
        assert plain < hidden
    assert float(rows["0x0"][3]) < float(rows["14x14"][3])
