"""Whole runs, down to the bundle that the other commands take."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import capsserve
from capsserve.bundle import open_bundle
from capsserve.errors import CapsserveError
from capsserve.evaluation.datasets import CLOTHES
from capsserve.training import run
from capsserve.training.output import finish
from capsserve.training.trainer.cluster import join_cluster
from tests.support import MNIST_SAMPLE, SAMPLES, fashion_mnist, run_cli
from tests.training.support import TINY, metrics, train


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(out, "steps=200", "validate_every=100", "data.warp=false", "data.shift=1")
    return out


def test_a_run_ends_as_a_bundle_whose_figures_are_those_of_the_served_model(trained, mnist):
    images, labels = mnist
    test, validation = open_bundle(trained).manifest.accuracy
    model = capsserve.load(trained, "onnxruntime")
    errors = model.infer(images[:, None] / 255)["scores"].argmax(axis=1) != labels
    assert (test.dataset, test.images, test.error) == ("MNIST", 500, pytest.approx(errors.mean(), abs=0.0021))
    assert test.error < 0.3
    assert validation.dataset == "MNIST, validation split"
    assert model.predict(SAMPLES / "seven.png", reconstructions=True).reconstructions.shape == (1, 1, 28, 28)


def test_a_run_leaves_metrics_and_plots(trained):
    first, last = metrics(trained)
    assert (first["format_version"], first["step"], last["step"]) == (1, 100, 200)
    for loss in ("classification_loss", "reconstruction_loss", "validation_loss"):
        assert 0 < last[loss] < first[loss]
    for name in ("curves.png", "reconstructions.png"):
        with Image.open(trained / name) as plot:
            assert np.asarray(plot).std() > 0
    assert not list(trained.glob(".*.draft"))


def test_resuming_a_finished_run_changes_nothing(trained):
    before = {path: path.stat().st_mtime_ns for path in trained.glob("[!.]*")}
    train(trained, resume=True)
    assert {path: path.stat().st_mtime_ns for path in trained.glob("[!.]*")} == before


def test_weights_that_overflow_float16_are_not_bundled(tmp_path):
    with pytest.raises(CapsserveError, match=r"too large for float16: .*lower optimiser.rate"):
        train(tmp_path, "steps=1", "optimiser.rate=1e5")
    assert not (tmp_path / "model.json").exists()


@pytest.mark.slow
def test_a_failed_export_keeps_the_weights_and_resuming_tries_again(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise CapsserveError("no room")

    with monkeypatch.context() as patch:
        patch.setattr(finish, "export_bundle", fail)
        with pytest.raises(CapsserveError, match=r"--resume tries again.*no room"):
            train(tmp_path)
    assert capsserve.load(tmp_path, "torch").name == "tiny"
    train(tmp_path, resume=True)
    assert capsserve.load(tmp_path, "onnxruntime").name == "tiny"


@pytest.mark.slow
def test_digits_is_fine_tuned_on_a_folder_of_other_classes(tmp_path, mnist):
    pictures = {}
    for index in np.flatnonzero(np.isin(mnist[1], (3, 7)))[:48]:
        name, image = ("three", mnist[0][index]) if mnist[1][index] == 3 else ("sept à l'envers", mnist[0][index, ::-1])
        path = tmp_path / "data" / ("train" if len(pictures) < 32 else "test") / name / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - np.pad(image, 10)).resize((150, 150)).save(path)
        pictures[path] = name
    (tmp_path / "data/train/three/broken.png").write_text("no picture")

    out, short = tmp_path / "out", ["--set", "steps=25", "--set", "batch=8", "--threads", "1"]
    result = run_cli("train", "fine-tune", "--from", "digits", "--data", tmp_path / "data", "--out", out, *short)
    assert result.returncode == 3, result.stderr
    assert "broken.png is not an image" in result.stderr
    assert "step 25/25  0:00:00 left" in result.stderr
    assert result.stdout.endswith(f"the model is in {out}\n")

    manifest, unseen = open_bundle(out).manifest, list(pictures)[32:]
    assert manifest.labels == ("sept à l'envers", "three")
    assert manifest.preparation == open_bundle("digits").manifest.preparation
    assert manifest.training["fine_tuned_from"]["name"] == "digits"
    answers = capsserve.load(out).predict(unseen)
    wrong = [answer.labels != [pictures[path]] for path, answer in zip(unseen, answers, strict=True)]
    report = json.loads(run_cli("evaluate", out, "--data", tmp_path / "data", "--json").stdout)
    assert report["results"][0]["error"] == manifest.accuracy[0].error == np.mean(wrong) < 0.2


@pytest.mark.slow
def test_colour_arrays_of_another_shape_train_a_model_that_reads_pictures(tmp_path):
    labels = np.arange(90) % 3
    images = np.random.default_rng(0).integers(0, 100, (90, 9, 14, 3), np.uint8)
    images[np.arange(90), :, :, labels] += 150
    np.savez(tmp_path / "colours.npz", images=images, labels=labels, names=["red", "green", "blue"])
    train(tmp_path / "out", "steps=40", "validate_every=40", data=tmp_path / "colours.npz")
    model = capsserve.load(tmp_path / "out")
    answers = model.predict(Image.new("RGB", (300, 200), colour) for colour in ("#3232c8", "#c83232"))
    assert model.input_size == (3, 9, 14)
    assert [answer.labels for answer in answers] == [["blue"], ["red"]]


@pytest.mark.slow
def test_fashion_mnist_gets_its_class_names_and_no_ink_finder(tmp_path):
    train(tmp_path, "steps=150", "validate_every=150", "data.warp=false", "data.shift=0", data=fashion_mnist())
    manifest = open_bundle(tmp_path).manifest
    assert (manifest.labels, manifest.preparation.method) == (CLOTHES, "resize")
    assert (manifest.accuracy[0].dataset, manifest.accuracy[0].images) == ("Fashion-MNIST", 10_000)
    assert manifest.accuracy[0].error < 0.4


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_quickstart_passes_99_percent(tmp_path, large_data):
    result = run_cli("train", "quickstart", "--data", large_data / "data" / "mnist", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    test = open_bundle(tmp_path).manifest.accuracy[0]
    assert (test.dataset, test.images) == ("MNIST", 10_000)
    assert test.error < 0.01


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_trains_in_bfloat16(tmp_path):
    with join_cluster("cuda", None) as cluster:
        run.train(run.RunFlags(TINY, tmp_path, MNIST_SAMPLE, ["steps=500", "validate_every=250"]), cluster)
    manifest = open_bundle(tmp_path).manifest
    assert manifest.training["hardware"].endswith("bfloat16")
    assert manifest.accuracy[0].error < 0.4
