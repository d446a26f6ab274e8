"""What holds for every routing algorithm. A new module in capsserve/nn/routing is tested here with no change."""

import pytest
import torch
from pydantic import ValidationError

from capsserve.bundle.architecture import CapsuleArchitecture, CapsuleLayer, Routing
from capsserve.nn.matrix_layers import Capsules, ClassMatrices, ConvolutionalMatrices
from capsserve.nn.networks import build_network
from capsserve.nn.routing import algorithms
from capsserve.training.trainer.adapt import fit_architecture
from tests.nn.support import randoms, router_for, small_architecture, small_network

IMAGES = randoms(4, 1, 11, 15).sigmoid()
every_algorithm = pytest.mark.parametrize("algorithm", algorithms())


def votes_of(layer, children):
    seen = []
    layer.router.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    layer.double().eval()(children)
    return seen[0] / layer.router.vote_scale


def test_a_vote_is_the_product_of_a_childs_pose_and_the_matrix_for_its_tap():
    layer = ConvolutionalMatrices(2, (5, 7), CapsuleLayer(types=3, kernel=3, stride=2), Routing(algorithm="em"))
    poses = randoms(2, 4, 4, 5, 7, 1)
    votes = votes_of(layer, Capsules(poses.reshape(2, 16, 35, 1), torch.ones(2, 1, 35, 1).double()))
    # The parent at row 1, column 2 sees the child at row 2 + 1, column 4 + 2 through tap 5.
    expected = layer.transforms[9 + 5, 2] @ poses[1, :, :, 3, 6, 0]
    torch.testing.assert_close(votes[1 * 3 + 2, 0, 9 + 5, 2], expected.flatten())


def test_class_votes_share_a_matrix_and_carry_their_coordinates():
    layer, poses = ClassMatrices(2, (2, 4), 3, Routing(algorithm="em")), randoms(2, 4, 4, 2, 4, 1)
    votes = votes_of(layer, Capsules(poses.reshape(2, 16, 8, 1), torch.ones(2, 1, 8, 1).double()))
    expected = layer.transforms[1, 2] @ poses[1, :, :, 1, 0, 0]
    expected[:2, 3] += torch.tensor([0.25, -0.375])
    torch.testing.assert_close(votes[0, 0, 8 + 4, 2], expected.flatten())


@pytest.mark.parametrize("stride", [1, 2])
def test_routing_by_moments_gives_what_the_votes_give(stride):
    shape, routing = CapsuleLayer(types=3, kernel=3, stride=stride), Routing(algorithm="uncertainty")
    layer = ConvolutionalMatrices(2, (5, 7), shape, routing).double()
    layer.router.raw_concentrations.data = randoms(18, 3)
    children = Capsules(randoms(2, 16, 35, 4), randoms(2, 1, 35, 4).sigmoid())
    by_votes = layer.eval()(children)
    layer.training = True  # Its parts stay as they are, so that nothing is drawn.
    torch.testing.assert_close(layer(children), by_votes)


@every_algorithm
@torch.no_grad()
def test_inference_is_repeatable_and_independent_of_batch_mates(algorithm):
    network = small_network(algorithm).double().eval()
    scores, poses = network(IMAGES)
    assert (scores.shape, poses.shape) == ((4, 3), (4, 3, 16))
    assert ((scores >= 0) & (scores <= 1)).all()
    torch.testing.assert_close(network(IMAGES[2:3]), (scores[2:3], poses[2:3]))


@every_algorithm
def test_gradients_match_finite_differences_in_training(algorithm):
    network, weights = small_network(algorithm).double(), randoms(4, 3)
    for name, parameter in network.named_parameters():
        if name.endswith("gate_bias"):  # A gate that could shut has a made-up gradient.
            parameter.data.fill_(50)

    def loss(images):
        torch.manual_seed(0)
        scores, poses = network(images)
        return (scores * weights).sum() + (poses.mean(2) * weights).sum()

    assert torch.autograd.gradcheck(loss, IMAGES.clone().requires_grad_(), eps=1e-7, fast_mode=True)


@every_algorithm
def test_a_blank_image_gives_every_parameter_a_finite_gradient_in_mixed_precision(algorithm):
    network = small_network(algorithm)
    with torch.autocast("cpu", torch.bfloat16):
        scores, poses = network(torch.zeros(2, 1, 11, 15))
    assert scores.dtype == poses.dtype == torch.float32
    (scores.sum() + poses.sum()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@every_algorithm
@torch.no_grad()
def test_reordering_children_with_their_weights_changes_nothing(algorithm):
    children, parents = 7, 3
    votes, activations = randoms(2, children, parents, 4), randoms(2, children).sigmoid()
    router = router_for(algorithm, votes)
    own = [parameter for parameter in router.parameters() if len(parameter) % children == 0]
    for parameter in own:
        parameter.add_(randoms(*parameter.shape))
    before = router(votes, activations)
    for parameter in own:
        parameter.copy_(parameter.reshape(children, -1).flip(0).view_as(parameter))
    torch.testing.assert_close(router(votes.flip(1), activations.flip(1)), before)


@pytest.mark.parametrize("algorithm", ["em", "vb", "uncertainty"])
def test_the_votes_of_an_inactive_child_do_not_count(algorithm):
    votes, activations = randoms(1, 5, 3, 4), torch.tensor([[1, 0.5, 0, 1, 1]]).double()
    router, changed = router_for(algorithm, votes), votes.clone()
    changed[:, 2] += 3
    torch.testing.assert_close(router(changed, activations), router(votes, activations))


@every_algorithm
def test_vector_capsules_take_any_router(algorithm):
    layout = {"stem": [], "primary": {"types": 2, "kernel": 5, "stride": 5}, "routing": {"algorithm": algorithm}}
    scores, poses = build_network(CapsuleArchitecture(input_size=(1, 11, 15), **layout))(IMAGES.float())
    assert (scores.shape, poses.shape) == ((4, 10), (4, 10, 16))
    assert scores.isfinite().all()


@pytest.mark.parametrize("size", [(1, 4, 4), (3, 64, 48)])
def test_the_architecture_is_fitted_to_other_data(size):
    architecture = fit_architecture(small_architecture("em"), size, 5)
    assert max(architecture.primary_grid) <= 10
    assert build_network(architecture)(torch.zeros(2, *size))[0].shape == (2, 5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"capsules": [{"types": 2, "kernel": 6}]}, "11x15 input is too small"),
        ({"variational": True}, "variational needs a decoder"),
        ({"draws": 1}, "one draw has no spread"),
    ],
)
def test_an_architecture_that_cannot_work_is_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        small_architecture("em", **changes)
