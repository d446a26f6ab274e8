import math

import pytest
import torch

from capsserve.training.config.recipe import Loss
from capsserve.training.data.batches import Batch
from capsserve.training.trainer.losses import Objective, class_masks, likelihood_loss, margin_loss, spread_loss
from tests.nn.support import small_network

SCORES = torch.tensor([[0.8, 0.5, 0.05]])
FIRST, FIRST_TWO = torch.tensor([[1.0, 0, 0]]), torch.tensor([[1.0, 1, 0]])
SOURCES = torch.rand(2, 2, 1, 11, 15, generator=torch.Generator().manual_seed(0))
BATCH = Batch(SOURCES.amax(1), SOURCES, torch.tensor([[0, 2], [1, -1]]))


def test_margin_loss():
    assert margin_loss(SCORES, FIRST).item() == pytest.approx(0.1**2 + 0.5 * 0.4**2)
    assert margin_loss(SCORES, FIRST_TWO).item() == pytest.approx(0.1**2 + 0.4**2)


def test_spread_loss_sets_present_classes_against_absent_ones_only():
    assert spread_loss(SCORES, FIRST, 0.2).item() == 0
    assert spread_loss(SCORES, FIRST, 0.9).item() == pytest.approx(0.6**2 + 0.15**2)
    assert spread_loss(SCORES, FIRST_TWO, 0.9).item() == pytest.approx(0.15**2 + 0.45**2)


def test_the_spread_margin_grows_over_the_run():
    objective = Objective(small_network("em"), Loss(kind="spread"))
    batch = BATCH._replace(labels=torch.tensor([[0]]))
    early, late = (objective.losses(batch, SCORES, None, progress)[0].item() for progress in (0, 1))
    assert (early, late) == pytest.approx((0, 0.6**2 + 0.15**2))


def test_likelihood_loss_is_cross_entropy_on_the_odds_and_survives_saturation():
    assert likelihood_loss(SCORES, FIRST).item() == pytest.approx(-math.log(4 / (4 + 1 + 1 / 19)))
    assert likelihood_loss(torch.tensor([[0.0, 1, 1]]), FIRST).isfinite()


@torch.no_grad()
@pytest.mark.parametrize("variational", [False, True])
def test_each_digit_present_is_redrawn_from_its_own_pose(variational):
    network = small_network("vb", decoder=[8], variational=variational).eval()
    poses, masks = network(BATCH.images)[1], class_masks(BATCH.labels, 3)
    expected = 0
    for image, slot in [(0, 0), (0, 1), (1, 0)]:
        expected += (network.decoder(poses[[image]], masks[[image], slot]) - SOURCES[image, slot]).square().sum()
        if variational:
            expected += network.decoder.draw_poses(poses)[1][image, BATCH.labels[image, slot]] / 2
    found = Objective(network, Loss(reconstruction_weight=0.1))(*BATCH, 1.0)[1]
    torch.testing.assert_close(found, 0.1 * expected / 2)


def test_the_evidence_bound_shares_every_layers_divergence_among_the_training_images():
    network = small_network("uncertainty").eval()
    likelihood = likelihood_loss(network(BATCH.images)[0], class_masks(BATCH.labels, 3).amax(1))
    divergence = network.capsules[0].router.divergence() + network.classes.router.divergence()
    found = Objective(network, Loss(kind="likelihood", training_images=50))(*BATCH, 1.0)[0]
    torch.testing.assert_close(found, likelihood + divergence / 50)
