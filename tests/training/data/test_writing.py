"""The generator of writing on paper, and the training of the two networks that learn from it."""

from random import Random

import numpy as np
import pytest
import torch

import capsserve
from capsserve import CapsserveError
from capsserve.reading.alphabet import ALPHABET
from capsserve.training.data.batches import LineBatch
from capsserve.training.data.synthetic.line_samples import LineSampler, line_scene
from capsserve.training.data.synthetic.settings import Fonts
from capsserve.training.data.synthetic.sources import open_sources
from capsserve.training.data.synthetic.tile_samples import TileSampler
from capsserve.training.trainer.line_loss import line_losses
from capsserve.training.trainer.muon import orthogonalise
from tests.support import MNIST_SAMPLE, SAMPLES
from tests.training.support import assert_same_run, metrics, train

MNIST_ONLY = ['data.collections=["mnist"]', "data.notary=false", "data.validation_images=16"]
MNIST_ONLY += [f"data.{kind}fonts=[]" for kind in ("", "validation_", "script_", "ideograph_")]


@pytest.fixture(scope="module")
def sources():
    return open_sources(Fonts(), ["mnist"], MNIST_SAMPLE, "train")


@pytest.mark.parametrize("sampler", [LineSampler, TileSampler])
def test_a_batch_depends_on_its_seed_alone(sources, sampler):
    first, other, again = (sampler(sources).draw(4, torch.Generator().manual_seed(seed)) for seed in (1, 2, 1))
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert first.images.sum() != other.images.sum()
    assert 0 <= first.images.min() <= first.images.max() <= 1


def test_every_class_is_written_and_some_fields_are_empty_or_upside_down(sources):
    batch = LineSampler(sources).validation(1200)
    assert set(batch.labels.flatten().tolist()) == {-1, *range(len(ALPHABET))}
    assert (batch.labels[:, 0] < 0).any()
    assert batch.upside_down.any()


def test_a_digits_outline_lies_on_its_ink(sources):
    random, inked = Random(0), []
    for scene in (line_scene(sources, 5, random) for _ in range(40)):
        for line in scene.lines[:1]:
            for label, outline in zip(line.labels, line.outlines, strict=True):
                (left, top), (right, bottom) = outline.min(axis=0).clip(0).astype(int), outline.max(axis=0).astype(int)
                inked += [scene.ink[top : bottom + 1, left : right + 1].mean() > 0.04] * label.isdigit()
    assert np.mean(inked) > 0.98


def test_writers_are_kept_apart(tmp_path, mnist):
    images, labels = mnist
    writers = np.resize(["0001_CH4M", "0004_CH4M", "0007_CH3M"], len(labels))
    (tmp_path / "hands").mkdir()
    np.savez(tmp_path / "hands/swiss.npz", images=images, labels=labels, writers=writers)
    for part, name in [("train", "0001_CH4M"), ("validation", "0004_CH4M")]:
        [samples] = open_sources(Fonts(), ["swiss"], tmp_path, part).collections["swiss"].writers
        assert {writers[index] for indices in samples.values() for index in indices} == {name}


def test_a_character_must_be_emitted_where_it_stands():
    box, unlabelled = torch.tensor([[[4.0, 16, 5, 27]]]), torch.zeros(1, len(ALPHABET), dtype=torch.bool)
    batch = LineBatch(
        torch.zeros(1), torch.tensor([[7]]), box, torch.tensor([False]), unlabelled, torch.tensor([False])
    )

    def text_loss(column):
        scores = torch.eye(len(ALPHABET) + 1)[[-1] * 12]
        scores[column] = scores[column].roll(8)
        return line_losses(batch, scores[None], torch.full((1, 12, 13), 0.5))[0]

    assert text_loss(2) < 0.01 < 1 < text_loss(9)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muon_evens_out_an_update(shape):
    update = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.1, 3, shape[1])
    values = torch.linalg.svdvals(orthogonalise(update))
    assert 0.6 < values.min() <= values.max() < 1.3


@pytest.mark.parametrize("recipe", ["numbers", "finder"])
def test_a_stopped_run_ends_as_an_unbroken_one(recipe, tmp_path, no_export, before_step):
    settings = [*MNIST_ONLY, "steps=4", "batch=2", "validate_every=2", "checkpoint_seconds=0"]
    train(tmp_path / "whole", *settings, recipe=recipe)
    before_step(3, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path / "broken", *settings, recipe=recipe)
    train(tmp_path / "broken", recipe=recipe, resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.slow
@pytest.mark.parametrize("iterations", [3, 0], ids=["capsules", "plain head"])
def test_a_line_reader_learns_and_ends_as_a_bundle(tmp_path, iterations):
    settings = ["steps=40", "batch=4", "validate_every=10", f"architecture.iterations={iterations}"]
    train(tmp_path, *MNIST_ONLY, *settings, recipe="numbers")
    losses = [line["classification_loss"] for line in metrics(tmp_path)]
    assert losses[-1] < 0.7 * losses[0]
    assert capsserve.load(tmp_path).predict(SAMPLES / "number.png", "number").text is not None


@pytest.mark.slow
def test_the_shipped_reader_can_be_trained_on(tmp_path):
    train(
        tmp_path,
        *MNIST_ONLY,
        "start_from=numbers",
        "steps=2",
        "batch=8",
        "optimiser.rate=1e-5",
        "keep_statistics=true",
        recipe="numbers",
    )
    assert capsserve.load(tmp_path).predict(SAMPLES / "number.png").text == "2077"


@pytest.mark.parametrize(
    ("recipe", "settings", "cause"),
    [
        ("numbers", [], "has no usps/train.npz"),
        ("numbers", [*MNIST_ONLY, "start_from=digits"], "cannot learn from writing data"),
        ("fine-tune", ["start_from=numbers"], "cannot learn from images data"),
    ],
)
def test_data_that_does_not_suit_is_explained(tmp_path, recipe, settings, cause):
    with pytest.raises(CapsserveError, match=cause):
        train(tmp_path / "run", *settings, recipe=recipe)
