import json

import numpy as np
import pytest
from PIL import Image

from capsserve.errors import CapsserveError, UsageError
from capsserve.training.config.files import load_recipe
from capsserve.training.experiments import EXPERIMENTS, Study, requests_for, run_experiment
from capsserve.training.trainer.cluster import Cluster
from tests.evaluation.support import write_affnist
from tests.support import MNIST_SAMPLE
from tests.training.support import CPU


def study(name, out, scale="small", affnist=None, overrides=(), resume=False):
    return Study(name, scale, out, MNIST_SAMPLE, affnist, overrides, resume, 1)


def recipes(name, scale, out):
    return [load_recipe(request.recipe, request.overrides) for request in requests_for(study(name, out, scale))]


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_the_variants_are_the_papers(scale, tmp_path):
    *capsules, _ = recipes("routing", scale, tmp_path)
    tried = [(recipe.architecture.routing.iterations, bool(recipe.architecture.decoder)) for recipe in capsules]
    assert tried == [(1, False), (1, True), (3, False), (3, True)]
    for name, setting in {"routing": (28, 2, 0), "overlap": (36, 4, 1), "affine": (40, 6, 0)}.items():
        variants = recipes(name, scale, tmp_path)
        assert variants[-1].architecture.kind == "cnn"
        assert len(variants) == len(EXPERIMENTS[name].variants)
        assert len({(recipe.steps, recipe.batch, recipe.target_error) for recipe in variants}) == 1
        for recipe in variants:
            assert (recipe.architecture.input_size[1], recipe.data.shift, recipe.data.pairs) == setting
            assert not recipe.data.warp


def test_mistakes_are_found_before_any_training(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(UsageError, match="did you mean 'steps'"):
        run_experiment(study("routing", out, overrides=["stepz=1"]), Cluster(CPU))
    with pytest.raises(UsageError, match="--affnist is for"):
        run_experiment(study("routing", out, affnist=tmp_path), Cluster(CPU))
    with pytest.raises(CapsserveError, match="no affNIST data"):
        run_experiment(study("affine", out, affnist=tmp_path), Cluster(CPU))
    assert not out.exists()
    (tmp_path / "notes.txt").touch()
    with pytest.raises(CapsserveError, match="already exists"):
        run_experiment(study("affine", tmp_path), Cluster(CPU))


@pytest.mark.slow
def test_affine_tells_a_generated_set_from_the_real_one(tmp_path, mnist):
    out, short = tmp_path / "out", ["steps=2", "batch=4"]
    header, _, capsules, cnn = run_experiment(study("affine", out, overrides=short), Cluster(CPU)).splitlines()
    assert "affNIST-like error" in header
    assert "21%" in capsules.split("|")[-2]
    assert "34%" in cnn.split("|")[-2]
    with Image.open(out / "results.png") as plot:
        assert plot.format == "PNG"

    affnist = write_affnist(tmp_path / "test.mat", np.pad(mnist[0][:20], ((0, 0), (6, 6), (6, 6))), mnist[1][:20])
    run_experiment(study("affine", out, affnist=affnist, overrides=short, resume=True), Cluster(CPU))
    for run in json.loads((out / "results.json").read_text())["runs"]:
        assert (run["steps"], run["batch"]) == (2, 4)
        assert [(each["dataset"], each["images"]) for each in run["results"]] == [
            ("shifted MNIST", 500),
            ("affNIST", 20),
        ]
