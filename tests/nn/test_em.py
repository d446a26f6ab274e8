import pytest
import torch

from capsserve.nn.routing.em import VARIANCE_FLOOR, fit_gaussians
from tests.nn.support import ACTIVATIONS, VOTES, batch_last, router_for


def plain_router(iterations):
    """With both betas at 0 and every inverse temperature at 1."""
    router = router_for("em", iterations=iterations)
    router.entry_cost.data.zero_()
    router.inverse_temperatures = [1] * iterations
    return router


def test_one_iteration():
    poses, activations = plain_router(1)(VOTES, ACTIVATIONS)
    assert poses.flatten().tolist() == pytest.approx([1.04, 0.04, 0.4, 0.4], abs=1e-5)
    assert activations.logit()[0].tolist() == pytest.approx([4.72077, -0.88546], abs=2e-5)


def test_three_iterations():
    assert plain_router(3)(VOTES, ACTIVATIONS)[1].logit()[0].tolist() == pytest.approx([9.36368, 0.00945], abs=2e-5)


def test_inverse_temperature_follows_the_shape_of_the_papers_schedule():
    first, second, third = router_for("em").inverse_temperatures
    assert [second / first, third / first] == pytest.approx([1.95, 2.8525])


def test_identical_votes_give_the_floor_and_finite_gradients():
    votes = VOTES[:, :1].repeat(1, 3, 1, 1).requires_grad_()
    fit = fit_gaussians(*batch_last(votes, ACTIVATIONS))
    torch.testing.assert_close(fit.variance, torch.full_like(fit.variance, VARIANCE_FLOOR))
    poses, activations = router_for("em")(votes, ACTIVATIONS)
    (poses.sum() + activations.sum()).backward()
    assert votes.grad.isfinite().all()


def test_duplicating_every_child_doubles_the_logits():
    once = plain_router(1)(VOTES, ACTIVATIONS)[1].logit()
    router = plain_router(1)
    router.types = 6
    twice = router(VOTES.repeat(1, 2, 1, 1), ACTIVATIONS.repeat(1, 2))[1].logit()
    torch.testing.assert_close(twice, 2 * once, atol=1e-4, rtol=0)
