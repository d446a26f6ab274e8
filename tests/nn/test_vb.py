import pytest
import torch

from capsserve.nn.routing.vb import digamma
from tests.nn.support import ACTIVATIONS, VOTES, batch_last, randoms, router_for, small_network


def posterior(iterations, votes=VOTES, activations=ACTIVATIONS):
    mean, logits = router_for("vb", votes, iterations).posterior(*batch_last(votes, activations))
    return mean.flatten().tolist(), logits.flatten().tolist()


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float64, 2e-8), (torch.float32, 2e-6)])
def test_digamma_series(dtype, bound):
    x = torch.logspace(0, 5, 1000, dtype=dtype)
    assert (digamma(x) - x.double().digamma()).abs().max() < bound


def test_one_iteration():
    mean, logits = posterior(1)
    assert mean == pytest.approx([0.57778, 0.02222, 0.22222, 0.22222], abs=1e-5)
    assert logits == pytest.approx([-0.91906, -1.37487], abs=1e-5)


def test_three_iterations():
    assert posterior(3)[1] == pytest.approx([-1.33628, -0.33886], abs=1e-5)


def test_silent_children_leave_the_prior_and_no_votes_are_surer_than_zeros():
    mean, logits = posterior(3, activations=0 * ACTIVATIONS)
    assert mean == [0] * 4
    assert logits == posterior(3, votes=0 * VOTES, activations=0 * ACTIVATIONS)[1]
    # Zero votes leave the scatter at its least, the prior's 1.
    assert min(posterior(1, votes=0 * VOTES)[1]) > max(posterior(1)[1])


def test_the_prior_pulls_identical_votes_towards_zero():
    support = 2.5 / 2
    expected = VOTES[0, 0].flatten() * support / (1 + support)
    assert posterior(1, VOTES[:, :1].repeat(1, 3, 1, 1))[0] == pytest.approx(expected.tolist())


def test_training_standardises_each_parent_type():
    votes = randoms(64, 6, 3, 4) * 3 + 1
    poses, activations = router_for("vb", votes).train()(votes, torch.ones(64, 6).double())
    for values in (poses.transpose(0, 1).flatten(1), activations.logit().T):
        assert values.mean(1).tolist() == pytest.approx([0] * 3, abs=1e-9)
        assert values.std(1, correction=0).tolist() == pytest.approx([1] * 3, abs=1e-2)


@torch.no_grad()
def test_the_variational_decoder_draws_poses_only_in_training():
    decoder = small_network("vb", decoder=[8], variational=True).decoder.double()
    pose = randoms(1, 1, 16)
    posterior = torch.distributions.Normal(pose, (decoder.log_variance(pose) / 2).exp())
    drawn, divergence = decoder.draw_poses(pose.expand(4000, 1, 16))
    torch.testing.assert_close(drawn.mean(0), posterior.mean[0], atol=0.15, rtol=0)
    torch.testing.assert_close(drawn.std(0), posterior.stddev[0], atol=0, rtol=0.06)
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum()
    assert divergence[0].item() == pytest.approx(expected.item())
    assert torch.equal(decoder.eval().draw_poses(pose)[0], pose)
