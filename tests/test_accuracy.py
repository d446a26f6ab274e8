"""A floor for every shipped network, on data that every machine has, so that a bad weight file fails anywhere."""

from itertools import groupby
from random import Random

import numpy as np
import pytest

from capsserve.bundle import PRETRAINED, open_bundle
from capsserve.evaluation.pairs import make_pairs
from capsserve.nn.weights import load_network
from capsserve.training.config.recipe import Loss
from capsserve.training.data.synthetic.digit_samples import digit_sample
from capsserve.training.data.synthetic.settings import Fonts
from capsserve.training.data.synthetic.sources import open_sources
from capsserve.training.data.synthetic.tile_samples import TileSampler
from capsserve.training.trainer.validation import validate
from tests.harness.camera import enlarged
from tests.harness.composing import mnist_glyphs, numbers
from tests.support import DATA, MNIST_SAMPLE

SINGLES = ["digits", "capsnet-mnist", "em-mnist", "vb-mnist", "uncertainty-mnist", "star-mnist"]
PAIRS = {"digits": 0.94, "capsnet-multimnist": 0.88}


@pytest.fixture(scope="module")
def sources():
    return open_sources(Fonts(), ["mnist"], MNIST_SAMPLE, "train")


def right(predictions, truth):
    return np.mean([sorted(p.digits) == sorted(np.ravel(row)) for p, row in zip(predictions, truth, strict=True)])


def test_every_shipped_network_has_a_floor():
    assert {path.parent.name for path in PRETRAINED.glob("*/model.json")} == {*SINGLES, *PAIRS, "numbers", "finder"}


@pytest.mark.parametrize("name", SINGLES)
def test_mnist_digits_are_read_as_they_are_and_as_pictures(load, mnist, name):
    images, labels = (part[:200] for part in mnist)
    rng = np.random.default_rng(0)
    assert right(load(name).predict(images), labels) >= 0.98
    assert right(load(name).predict([enlarged(image, rng) for image in images[:60]]), labels[:60]) >= 0.95


@pytest.mark.parametrize(("name", "least"), PAIRS.items())
def test_overlapping_pairs_are_read(load, mnist, name, least):
    pairs = make_pairs(mnist[0], mnist[1].astype(np.int64), 300)
    assert right(load(name).predict(pairs.images, 2), pairs.labels) >= least


def test_two_of_one_class_are_read_with_no_option(load, mnist):
    rng, labels = np.random.default_rng(0), mnist[1].astype(np.int64)
    added, inked = (make_pairs(mnist[0], labels, count, count < 300, alike=True) for count in (300, 80))
    assert right(answers := load("digits").predict(added.images), added.labels) >= 0.8
    assert all(each.text == each.labels[0] * 2 for each in answers if len(set(each.digits)) < len(each.digits))
    assert right(load("digits").predict([enlarged(image, rng) for image in inked.images]), inked.labels) >= 0.7


def test_a_thumbnails_stroke_from_edge_to_edge_is_a_1(load):
    stroke = np.zeros((16, 16), np.uint8)
    stroke[:, 7:9], stroke[2:14, 6] = 255, 90
    assert [each.text for each in load("digits").predict([stroke, 255 - stroke, 0 * stroke])] == ["1", "1", ""]


def test_generated_crops_are_read(load, sources):
    random, preparation = Random(0), open_bundle("digits").manifest.preparation
    samples = [digit_sample(sources, (36, 36), preparation, random) for _ in range(400)]
    singles = [sample for sample in samples if sample.labels[0] >= 0 > sample.labels[1]]
    scores = load("digits").infer(np.stack([sample.image for sample in singles])[:, None])["scores"]
    assert np.mean(scores.argmax(axis=1) == [sample.labels[0] for sample in singles]) >= 0.95


def test_generated_writing_is_found(sources):
    assert (
        1 - validate(load_network(open_bundle("finder")), Loss(), TileSampler(sources).validation(150), (1,)).error
        >= 0.8
    )


def test_generated_writing_is_read(load):
    """The lines are stored, so that the floor means the same however hard the generator becomes."""
    lines, reader = np.load(DATA / "release-2/lines.npz"), load("numbers", precision="fp32")
    paths = reader.infer(lines["images"][:, None] / np.float32(255))["scores"].argmax(axis=2)
    texts = [
        " ".join(reader.labels[label] for label, _ in groupby(path) if label < len(reader.labels)) for path in paths
    ]
    assert np.mean(np.equal(texts, lines["labels"])) >= 0.72


def test_rows_of_mnist_digits_are_read(load, mnist):
    pictures, texts = numbers(mnist_glyphs(*mnist), "apart", 60)
    read = [prediction.text for prediction in load("numbers").predict(pictures)]
    assert np.mean(np.equal(read, texts)) >= 0.9
