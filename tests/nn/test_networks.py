import re

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import load_file

from capsserve.bundle import open_bundle, shipped_names
from capsserve.bundle.architecture import CapsuleArchitecture
from capsserve.nn.networks import build_network
from capsserve.nn.weights import load_network
from tests.support import DATA


def expected(name):
    stored = np.load(DATA / "reference" / f"{name}.expected.npz")
    return torch.tensor(stored["images"] / 255, dtype=torch.float32).unsqueeze(1), stored["poses"]


@pytest.mark.parametrize(
    ("name", "count"), [("capsnet-mnist", 8_215_568), ("capsnet-multimnist", 11_361_808), ("digits", 1_765_168)]
)
def test_parameter_counts(name, count):
    manifest = open_bundle(name).manifest
    assert sum(parameter.numel() for parameter in build_network(manifest.architecture).parameters()) == count
    assert manifest.parameters == count


@pytest.mark.parametrize(
    ("name", "reference"), [("capsnet-mnist", "paper-mnist"), ("capsnet-multimnist", "paper-multimnist")]
)
@torch.no_grad()
def test_paper_networks_match_float64(name, reference):
    images, poses = expected(reference)
    scores, found = load_network(open_bundle(name))(images)
    np.testing.assert_allclose(found, poses, atol=1e-5, rtol=0)
    np.testing.assert_allclose(scores, np.linalg.norm(poses, axis=-1), atol=1e-5, rtol=0)


def our_name(name):
    """The first checkpoints number their layers flatly."""
    if stem := re.fullmatch(r"stem\.(\d+)\.(.+)", name):
        layer, part = divmod(int(stem[1]), 3)
        return f"stem.{layer}.{('conv', 'norm')[part]}.{stem[2]}"
    return name.replace("primary.", "primary.conv.").replace("transforms", "classes.transforms")


@torch.no_grad()
def test_compact_network_matches_float64(large_data):
    """On the weights that `digits` was fine-tuned from, for which the outputs were computed."""
    network = build_network(open_bundle("digits").manifest.architecture.model_copy(update={"decoder": ()})).eval()
    weights = load_file(large_data / "reference" / "compact-mixed.safetensors")
    network.load_state_dict({our_name(name): value for name, value in weights.items() if "decoder" not in name})
    images, poses = expected("compact-mixed")
    np.testing.assert_allclose(network(images)[1], poses, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", shipped_names())
@pytest.mark.parametrize("trained", [True, False])
def test_blank_images_give_finite_outputs_and_gradients(name, trained):
    bundle = open_bundle(name)
    network = load_network(bundle) if trained else build_network(bundle.manifest.architecture)
    if not trained:  # With no biases, every capsule of a blank image is exactly zero.
        for key, parameter in network.named_parameters():
            if key.endswith("bias"):
                parameter.data.zero_()
    scores, poses = network(torch.zeros(2, *bundle.manifest.input_size))
    (scores.sum() + poses.sum()).backward()
    gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
    assert gradients
    assert all(torch.isfinite(tensor).all() for tensor in [scores, poses, *gradients])


@pytest.mark.parametrize("name", shipped_names())
@torch.no_grad()
def test_result_does_not_depend_on_batch_mates(name):
    bundle = open_bundle(name)
    network = load_network(bundle).double()  # So that rounding, which varies with the batch size, hides nothing.
    images = torch.rand(3, *bundle.manifest.input_size, generator=torch.Generator().manual_seed(0)).double()
    torch.testing.assert_close(network(images)[1][1:2], network(images[1:2])[1], atol=1e-9, rtol=0)


def test_input_too_small_for_the_kernels_is_refused():
    with pytest.raises(ValidationError, match="12x12 input is too small"):
        CapsuleArchitecture(
            input_size=(1, 12, 12), stem=[{"channels": 4, "kernel": 9}], primary={"types": 2, "kernel": 9}
        )


def test_routing_in_training_has_the_values_and_gradients_of_the_reference():
    layer = load_network(open_bundle("digits")).classes.double().requires_grad_()
    capsules = 0.3 * torch.randn(3, 144, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    capsules.requires_grad_()

    def run(training):
        poses, scores = layer.train(training)(capsules)
        return poses, scores, *torch.autograd.grad(poses.sum() + scores.sum(), [capsules, layer.transforms])

    torch.testing.assert_close(run(True), run(False))
