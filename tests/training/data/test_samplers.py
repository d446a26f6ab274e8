import pytest
import torch

from capsserve.training.config.recipe import ImageData
from capsserve.training.data.augment import place
from capsserve.training.data.samplers import ImageSampler


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.fixture
def digits(mnist):
    images, labels = mnist
    return torch.tensor(images).unsqueeze(1), torch.tensor(labels).long()


def test_shifts_move_whole_pixels_and_cover_their_range():
    dots = torch.zeros(2000, 1, 3, 5)
    dots[:, :, 1, 2] = 0.7
    placed = place(dots, (11, 13), 4, False, seeded())
    assert placed[placed > 0].eq(dots.max()).sum() == len(dots)
    positions = {tuple(position) for position in placed.nonzero()[:, 2:].tolist()}
    assert positions == {(5 + down, 6 + across) for down in range(-4, 5) for across in range(-4, 5)}


def test_warping_changes_most_digits_and_keeps_their_ink(digits):
    images = digits[0] / 255
    warped = place(images, (28, 28), 0, True, seeded())
    assert 0.65 < ((warped - images).abs().amax(dim=(1, 2, 3)) > 0.1).float().mean() < 0.85
    assert 0 <= warped.min() <= warped.max() <= 1 + 1e-6
    assert (warped.sum(dim=(1, 2, 3)) / images.sum(dim=(1, 2, 3))).min() > 0.3


def test_pairs_are_two_classes_added_and_clipped(digits):
    images, labels = digits
    first = torch.arange(len(labels)).repeat(4)
    batch = ImageSampler(images, labels, (36, 36), ImageData(pairs=1, shift=4)).around(first, seeded())
    assert {tuple(pair) for pair in batch.labels.tolist()} == {(a, b) for a in range(10) for b in range(10) if a != b}
    assert torch.equal(batch.images, (batch.sources[:, 0] + batch.sources[:, 1]).clamp(max=1))
    assert torch.equal(batch.labels[:, 0], labels[first])
    torch.testing.assert_close(batch.sources[:, 0].sum(dim=(1, 2, 3)), (images[first] / 255).sum(dim=(1, 2, 3)))


def test_singles_among_pairs_have_no_second_source(digits):
    batch = ImageSampler(*digits, (36, 36), ImageData(pairs=0.75)).draw(1000, seeded())
    single = batch.labels[:, 1] == -1
    assert 200 < single.sum() < 300
    assert torch.equal(batch.sources[:, 1].flatten(1).any(dim=1), ~single)


def test_a_batch_depends_on_the_generator_alone(digits):
    sampler = ImageSampler(*digits, (36, 36), ImageData(pairs=0.5, warp=True))
    first, other, again = (sampler.draw(8, seeded(seed)).images for seed in (1, 2, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
