import pytest
import torch

from capsserve.errors import UsageError
from capsserve.nn.windows import Windows
from tests.nn.support import randoms, router_for

TYPES, TAPS, PARENTS = 3, 4, 2
VOTES = randoms(5, TYPES * TAPS, PARENTS, 16)
BY_PAIR = randoms(TYPES * PARENTS, TAPS, 16, 1, 5)


@pytest.fixture
def router():
    router = router_for("star", VOTES, windows=Windows((2, 2), (2, 2)))
    router.attention[-2].weight.data.fill_(2)  # Far from even attention.
    return router


def route(router, votes=VOTES):
    return router(votes, torch.ones(votes.shape[:2]))


def open_types(router, *types):
    router.gate_bias.data.fill_(-100).view(TYPES, PARENTS)[list(types)] = 100


def test_attention_is_a_grouped_convolution(router):
    expected = BY_PAIR.squeeze(3).permute(3, 0, 1, 2).reshape(5, -1, 4, 4)
    for layer, norm in zip(router.attention[0::3], router.attention[1::3], strict=True):
        side = 3 if layer.weight.dim() == 4 else 1
        kernel = layer.weight.flatten(0, 1).reshape(norm.num_features, -1, side, side)
        expected = torch.conv2d(expected, kernel, padding=side // 2, groups=TYPES * PARENTS)
        expected = (expected * norm.weight[:, None, None] / (1 + norm.eps) ** 0.5 + norm.bias[:, None, None]).relu()
    found = router.attention(BY_PAIR).squeeze(3).permute(3, 0, 1, 2)
    torch.testing.assert_close(found.reshape(expected.shape), expected)


def test_a_parent_is_the_softmax_weighted_mean_of_its_open_children(router):
    open_types(router, 0, 2)
    votes = VOTES.unflatten(1, (TYPES, TAPS)).permute(1, 3, 2, 4, 0)  # [types, parents, taps, D, N]
    attention = router.attention(votes.flatten(0, 1).unsqueeze(3)).reshape(votes.shape)
    votes, attention = (values[[0, 2]].transpose(1, 2).flatten(0, 1) for values in (votes, attention))
    poses = route(router)[0].permute(1, 2, 0)
    torch.testing.assert_close(poses, (attention.softmax(0) * votes).sum(0))
    assert ((votes.amin(0) <= poses) & (poses <= votes.amax(0))).all()


def test_one_open_gate_with_one_tap_returns_its_vote():
    votes = VOTES[:, :TYPES]
    router = router_for("star", votes)
    open_types(router, 1)
    torch.testing.assert_close(route(router, votes)[0], votes[:, 1])


def test_all_gates_shut_gives_a_zero_pose_and_half_a_score(router):
    open_types(router)
    poses, scores = route(router)
    assert not poses.any()
    assert (scores == 0.5).all()


def test_huge_votes_stay_finite_in_float32(router):
    assert route(router.float(), VOTES.float() * 1e4)[0].isfinite().all()


def test_gates_are_binary_yet_their_weights_get_a_gradient(router):
    router.gate_bias.data.zero_()
    assert set(router.gates(BY_PAIR).flatten().tolist()) == {0, 1}
    assert set(router.train().gates(BY_PAIR).flatten().tolist()) == {0, 1}
    route(router)[1].sum().backward()
    assert all(parameter.grad.any() for parameter in router.gate.parameters())


@torch.no_grad()
def test_in_training_a_gate_opens_with_the_sigmoid_of_its_log_odds(router):
    router.gate[-1].weight.zero_()
    log_odds = torch.linspace(-2, 3, TYPES * PARENTS).double()
    router.gate_bias.copy_(log_odds.view(-1, 1, 1, 1))
    opened = router.train().gates(BY_PAIR.repeat(1, 1, 1, 1, 1000)).flatten(1).mean(1)
    torch.testing.assert_close(opened, log_odds.sigmoid(), atol=0.03, rtol=0)


def test_parents_do_not_compete(router):
    before, votes = route(router)[0], VOTES.clone()
    votes[:, :, 0] += 1
    router.attention[0].weight.data.view(TYPES, PARENTS, -1)[:, 0] *= -1
    after = route(router, votes)[0]
    assert torch.equal(after[:, 1], before[:, 1])
    assert not torch.allclose(after[:, 0], before[:, 0])


def test_poses_that_are_not_square_are_refused():
    with pytest.raises(UsageError, match="square poses, not 8"):
        router_for("star", torch.zeros(1, 2, 2, 8))
