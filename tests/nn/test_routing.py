import pytest
import torch

from capsserve.bundle.architecture import Routing
from capsserve.errors import UsageError
from capsserve.nn.routing import build_router
from capsserve.nn.squash import length, squash

# Three children agree on parent 0 and disagree on parent 1.
VOTES = torch.tensor([[[1.0, 0], [0, 1]], [[1, 0], [0, -1]], [[1, 0], [0, 1]]]).unsqueeze(0)


def route(votes, iterations):
    router = build_router(Routing(iterations=iterations), *votes.shape[-3:])
    return router(votes, torch.ones(votes.shape[:-2]))


def test_squash_value():
    assert squash(torch.tensor([3.0, 4.0])).tolist() == pytest.approx([0.576923, 0.769231], abs=1e-6)


def test_squash_and_length_have_finite_gradients_at_zero():
    zero = torch.zeros(4, requires_grad=True)
    length(squash(zero)).backward()
    assert torch.isfinite(zero.grad).all()


# A softmax over the children would give (0.5, 0.1) after one iteration.
@pytest.mark.parametrize(("iterations", "lengths"), [(1, [0.692308, 0.2]), (3, [0.848650, 0.116742])])
def test_agreement_lengthens_a_parent(iterations, lengths):
    assert route(VOTES, iterations)[1][0].tolist() == pytest.approx(lengths, abs=1e-6)


def test_each_child_shares_out_exactly_one():
    # One child voting a unit vector for every parent: undoing the squash gives its couplings.
    votes = torch.nn.functional.normalize(torch.randn(1, 1, 5, 4, generator=torch.Generator().manual_seed(0)), dim=-1)
    _, lengths = route(votes.double(), 3)
    assert (lengths / (1 - lengths)).sqrt().sum().item() == pytest.approx(1, abs=1e-6)


def test_order_of_children_does_not_matter():
    votes = torch.randn(2, 7, 3, 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(route(votes.flip(1), 3)[0], route(votes, 3)[0])


def test_unknown_algorithm_lists_the_known_ones():
    with pytest.raises(UsageError, match=r"'magic'.*dynamic"):
        build_router(Routing(algorithm="magic"), 3, 2, 2)
