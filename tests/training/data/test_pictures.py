"""The generated pictures of the `digits` recipe."""

import shutil

import numpy as np
import pytest
import torch
from matplotlib import get_data_path

from capsserve import CapsserveError
from capsserve.images.settings import Preparation
from capsserve.training.data.pictures.sampler import open_pictures
from capsserve.training.data.pictures.settings import PictureData
from tests.support import MNIST_SAMPLE

SETTINGS = PictureData(
    glyphs=40,
    pages=24,
    validation_images=32,
    font_folder=get_data_path(),
    fonts=("DejaVuSans.ttf",),
    validation_fonts=("DejaVuSerif.ttf",),
)


@pytest.fixture(scope="module")
def data(tmp_path_factory, mnist):
    folder = tmp_path_factory.mktemp("data")
    shutil.copytree(MNIST_SAMPLE, folder / "mnist")
    (folder / "usps").mkdir()
    np.savez(folder / "usps/train.npz", images=mnist[0][:, 4:24, 4:24], labels=mnist[1])
    return folder


def opened(data, settings=SETTINGS, method="crop"):
    return open_pictures(settings, data, (1, 36, 36), Preparation(method, 24), torch.device("cpu"))


@pytest.mark.parametrize("method", ["crop", "ink"])
def test_batches_hold_none_one_and_two_digits_and_follow_the_seed(data, load, method):
    (sampler, validation, sources), (twin, _, _) = opened(data, method=method), opened(data, method=method)
    assert sources == ["mnist", "usps"]
    batch, again = (each.draw(128, torch.Generator().manual_seed(1)) for each in (sampler, twin))
    assert all(map(torch.equal, batch, again))
    assert (batch.images.shape, validation.sources.shape) == ((128, 1, 36, 36), (32, 2, 1, 36, 36))
    present = batch.labels >= 0
    assert set(present.sum(dim=1).tolist()) == {0, 1, 2}
    assert not batch.sources[~present].any()
    scores = torch.from_numpy(load("digits").infer(batch.images.numpy())["scores"])
    assert (scores.gather(1, batch.labels.clamp(min=0))[present] > 0.5).float().mean() > 0.85


def test_a_missing_font_or_data_set_is_named(data):
    with pytest.raises(CapsserveError, match=r"no font Absent\.ttf"):
        opened(data, SETTINGS.model_copy(update={"fonts": ("Absent.ttf",)}))
    with pytest.raises(CapsserveError, match=r"has no usps/train\.npz"):
        opened(data / "mnist")
