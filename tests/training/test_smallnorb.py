"""smallNORB, from files in its own layout to a served model."""

import json

import numpy as np
import pytest
import torch

import capsserve
from capsserve.errors import UsageError
from capsserve.evaluation.datasets import DataError, as_floats, central_crop
from capsserve.evaluation.smallnorb import STEMS, TOYS, by_viewpoint, read_smallnorb, smallnorb_in
from capsserve.training.config.files import load_recipe
from capsserve.training.data.loading import open_data
from capsserve.training.experiments import Study, run_experiment
from capsserve.training.trainer.cluster import Cluster
from tests.evaluation.support import write_smallnorb
from tests.service.support import http_client, start_server
from tests.support import MNIST_SAMPLE, run_cli
from tests.training.support import CPU


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return write_smallnorb(tmp_path_factory.mktemp("data") / "smallnorb")


def opened(path, *overrides):
    return open_data(load_recipe("em-norb", overrides), None, path, CPU)


def test_the_original_files_zipped_or_not_and_npz_parts_read_alike(originals, tmp_path):
    data = read_smallnorb(smallnorb_in(originals.parent), "train")
    assert (data.images.shape, data.names, set(data.instances)) == ((90, 2, 48, 48), TOYS, {4, 7})
    assert (data.images[-1, 0, 32:35] == 20).all()
    for part in (0, 1):
        rows = slice(45 * part, 45 * part + 45)
        np.savez(
            tmp_path / f"train_{part}.npz",
            images=data.images[rows],
            labels=data.labels[rows],
            instance=data.instances[rows],
        )
    for folder in (tmp_path, write_smallnorb(tmp_path / "zipped", zipped=True)):
        other = read_smallnorb(folder, "train")
        for name in ("images", "labels", "instances"):
            np.testing.assert_array_equal(getattr(other, name), getattr(data, name))
    with pytest.raises(DataError, match="has no viewpoints"):
        by_viewpoint(tmp_path, "train", "azimuth")


@pytest.mark.parametrize("spoil", [lambda content: content[:-9], lambda content: b"<html>" + content, lambda _: b""])
def test_a_damaged_file_is_named(tmp_path, spoil):
    path = write_smallnorb(tmp_path) / f"{STEMS['test']}-cat.mat"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(DataError, match=r"testing-cat\.mat is damaged"):
        read_smallnorb(tmp_path, "test")


def test_training_sees_jittered_crops_and_validation_the_middle_of_other_toys(originals):
    data, raw = opened(originals), read_smallnorb(originals, "train")
    expected = as_floats(central_crop(raw.images[raw.instances == 7], (32, 32)))
    np.testing.assert_allclose(data.validation.images, expected, atol=1e-6)
    assert data.tests[0].images.shape == (90, 2, 32, 32)
    images = data.sampler.draw(64, torch.Generator().manual_seed(0)).images
    assert images.shape == (64, 2, 32, 32)
    assert images.flatten(1).median(dim=1).values.std() > 0.1
    plain = opened(originals, "data.jitter=false").sampler.draw(64, torch.Generator().manual_seed(0)).images
    assert plain.min() >= 20 / 255, "a crop reached past the photograph"


@pytest.mark.parametrize(("viewpoints", "familiar"), [("azimuth", 60), ("elevation", 30)])
def test_novel_viewpoints_are_only_tested(originals, viewpoints, familiar):
    data = opened(originals, f"data.viewpoints={viewpoints}")
    assert len(data.validation.images) == familiar // 2
    assert [(each.title, len(each.images)) for each in data.tests] == [
        (f"smallNORB, familiar {viewpoints}s", familiar),
        (f"smallNORB, novel {viewpoints}s", 90 - familiar),
    ]


def test_wrong_data_is_explained(originals, tmp_path):
    with pytest.raises(DataError, match="holds no smallNORB"):
        opened(MNIST_SAMPLE)
    with pytest.raises(DataError, match=r"validation_instances.*\[4, 7\]"):
        opened(originals, "data.validation_instances=[5]")
    with pytest.raises(UsageError, match="only the small scale"):
        run_experiment(Study("norb", "paper", tmp_path, originals, None, (), False, 1), Cluster(CPU))


def test_the_npz_copy(large_data):
    if not any((large_data / "data").rglob("train_0.npz")):
        pytest.skip("the large data holds no copy of smallNORB")
    data = opened(large_data / "data")
    assert (len(data.validation.images), len(data.tests[0].images)) == (4860, 24_300)


@pytest.mark.slow
def test_every_router_trains_exports_and_answers_a_request_with_two_channels(originals, tmp_path):
    short = ["steps=3", "batch=4", "cpu_compile=false"]
    study = Study("elevation", "small", tmp_path, originals, None, short, False, 1)
    header, _, em, *_ = run_experiment(study, Cluster(CPU)).splitlines()
    assert "novel elevations error" in header
    assert "12.3%" in em
    names = [run["name"] for run in json.loads((tmp_path / "results.json").read_text())["runs"]]
    assert names == ["em", "vb", "uncertainty", "star", "em-once", "cnn"]

    pairs = as_floats(central_crop(read_smallnorb(originals, "test").images[::40], (32, 32)))
    request = {"inputs": [{"name": "image", "datatype": "FP32", "shape": pairs.shape, "data": pairs.tolist()}]}
    flags = [part for name in names for part in ("--model", tmp_path / name)]
    with start_server(*flags, max_batch=4) as server, http_client(server) as http:
        for name in names:
            outputs = {
                each["name"]: each for each in http.post(f"/v2/models/{name}/infer", json=request).json()["outputs"]
            }
            expected = capsserve.load(tmp_path / name, "torch").infer(pairs)["scores"]
            np.testing.assert_allclose(outputs["scores"]["data"], expected.ravel(), atol=1e-3)
            assert set(outputs["text"]["data"]) <= set(TOYS)
    assert "smallNORB" in run_cli("evaluate", tmp_path / "cnn", "--data", originals).stdout
