"""Fine-tuning on data that lacks some of the model's classes."""

import re

import numpy as np
import pytest

import capsserve
from capsserve import CapsserveError
from capsserve.bundle import open_bundle
from capsserve.training.config.files import load_recipe
from capsserve.training.data.loading import open_data
from tests.harness.camera import enlarged
from tests.support import SAMPLES, run_cli
from tests.training.support import CPU


@pytest.fixture(scope="module")
def folder(tmp_path_factory, mnist):
    """Pictures of 1, 4 and 7 alone."""
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for index in np.flatnonzero(np.isin(mnist[1], (1, 4, 7)))[:45]:
        (folder / str(mnist[1][index])).mkdir(exist_ok=True)
        (folder / f"{mnist[1][index]}/{index}.jpg").write_bytes(enlarged(mnist[0][index], rng))
    return folder


def fine_tune(folder, out, *flags):
    result = run_cli("train", "fine-tune", "--data", folder, "--out", out, "--set", "steps=20", *flags)
    assert result.returncode == 0, result.stderr
    assert re.search(r"validation error: [\d.]+% before fine-tuning, [\d.]+% after", result.stdout)
    return result


@pytest.mark.slow
def test_classes_that_will_be_lost_are_named(folder, tmp_path):
    assert "the data lacks 0, 2, 3, 5, 6, 8, 9, which digits knows" in fine_tune(folder, tmp_path).stderr
    assert capsserve.load(tmp_path).labels == ("1", "4", "7")


@pytest.mark.slow
def test_kept_classes_are_still_read(folder, tmp_path, mnist):
    assert "lacks" not in fine_tune(folder, tmp_path, "--keep-classes").stderr
    model = capsserve.load(tmp_path)
    assert model.predict(SAMPLES / "number.png", "row").text == "2077"
    assert np.mean([each.digits[0] for each in model.predict(mnist[0])] == mnist[1]) > 0.98


def test_a_class_that_cannot_be_generated_is_named(folder):
    base = open_bundle("digits").manifest
    base = base.model_copy(update={"labels": (*base.labels[:9], "minus")})
    with pytest.raises(CapsserveError, match="cannot rehearse minus"):
        open_data(load_recipe("fine-tune", ["data.keep_classes=true"]), base, folder, CPU)
