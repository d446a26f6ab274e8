import numpy as np
import pytest
import torch

from capsserve.errors import UsageError
from tests.nn.support import ACTIVATIONS, VOTES, batch_last, router_for, small_network

ALL_ACTIVE = torch.ones_like(ACTIVATIONS)
IMAGES = torch.rand(3, 1, 11, 15, generator=torch.Generator().manual_seed(0))


def agreement(votes, activations):
    mean, logits = router_for("uncertainty", votes).agreement(*batch_last(votes, activations))
    return mean.flatten().tolist(), logits.flatten().tolist()


def test_even_connections():
    mean, logits = agreement(VOTES, ALL_ACTIVE)
    assert mean == pytest.approx([1, 0, 0, 0.33333], abs=1e-5)
    assert logits == pytest.approx([-0.61606, -2.77473], abs=1e-5)


def test_duplicating_every_child_changes_nothing():
    twice = agreement(VOTES.repeat(1, 2, 1, 1), ALL_ACTIVE.repeat(1, 2))
    assert twice[1] == pytest.approx(agreement(VOTES, ALL_ACTIVE)[1], abs=1e-5)


def test_divergence_from_the_flat_prior():
    router = router_for("uncertainty", torch.zeros(1, 2, 3, 4))
    router.raw_concentrations.data = (torch.tensor([[2, 3, 5], [1, 1, 1]]).double() - 1e-3).expm1().log()
    assert router.divergence().item() == pytest.approx(0.768035, abs=1e-6)


def test_training_draws_connections_and_the_gradient_reaches_their_concentrations():
    router = router_for("uncertainty").train()
    first, second = (router.agreement(*batch_last(VOTES, ACTIVATIONS))[1] for _ in range(2))
    assert not torch.equal(first, second)
    first.sum().backward()
    assert router.raw_concentrations.grad.abs().min() > 0


def test_fixed_draws_follow_the_posterior():
    router = router_for("uncertainty", torch.zeros(1, 1, 3, 4))
    router.raw_concentrations.data = torch.tensor([[20.0, 30, 50]]).double()
    router.fix_draws(2000, np.random.RandomState(0))
    assert router.draws.sum(1).flatten().tolist() == pytest.approx([1] * 2000)
    assert router.draws.mean(2).flatten().tolist() == pytest.approx([0.2, 0.3, 0.5], abs=0.005)


@torch.no_grad()
def test_draws_are_repeatable_and_independent_of_batch_mates_and_leave_the_network_alone():
    network = small_network("uncertainty", draws=4).eval()
    scores = network(IMAGES)[0]
    draws = network.sampler()(IMAGES)
    assert draws.shape == (3, 4, 3)
    assert draws.std(1).min() > 1e-5
    torch.testing.assert_close(network.sampler()(IMAGES[1:2]), draws[1:2])
    assert torch.equal(network(IMAGES)[0], scores)


@torch.no_grad()
def test_draws_approach_the_default_as_concentrations_grow():
    network, gaps = small_network("uncertainty", draws=4).eval(), []
    for concentration in (1, 100, 10_000):
        for router in network.latent_routers():
            router.raw_concentrations.fill_(concentration)
        gaps.append((network.sampler()(IMAGES) - network(IMAGES)[0].unsqueeze(1)).abs().max())
    assert gaps[0] > 4 * gaps[1] > 16 * gaps[2] > 0


def test_draws_are_refused_for_a_router_without_random_connections():
    assert small_network("em").sampler() is None
    with pytest.raises(UsageError, match="em routing has no random connections"):
        small_network("em", draws=4)
