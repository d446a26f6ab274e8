import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capsserve.bundle import open_bundle
from capsserve.errors import UsageError
from capsserve.evaluation.datasets import DataError
from capsserve.nn.networks import build_network
from capsserve.nn.weights import load_network, stored_tensors
from capsserve.training.config.files import load_recipe
from capsserve.training.data.loading import open_data
from capsserve.training.trainer.adapt import fit_architecture, inherit_weights
from tests.support import MNIST_SAMPLE
from tests.training.support import CPU, TINY


def open_arrays(tmp_path, images, labels, *overrides):
    np.savez(tmp_path / "data.npz", images=images, labels=labels)
    return open_data(load_recipe(TINY, overrides), None, tmp_path / "data.npz", CPU)


def test_validation_images_are_never_trained_on_whatever_the_seed(tmp_path):
    images = np.arange(200, dtype=np.uint8).reshape(-1, 1, 1) * np.ones((8, 8), np.uint8)
    labels = np.repeat([0, 1, 2], [150, 48, 2])
    one, other = (
        open_arrays(tmp_path, images, labels, "data.shift=0", "data.warp=false", f"seed={seed}") for seed in (0, 1)
    )
    held = set(one.validation.images.flatten().tolist())
    trained = set(one.sampler.draw(5000, torch.Generator().manual_seed(0)).images[:, 0, 0, 0].tolist())
    assert (len(held), len(trained), held & trained) == (21, 179, set())
    assert one.validation.labels.flatten().bincount().tolist() == [15, 5, 1]
    assert torch.equal(one.validation.images, other.validation.images)


def test_only_arrays_that_the_ink_finder_would_pass_unchanged_get_it(tmp_path, mnist):
    images, labels = mnist
    noise = np.random.default_rng(0).integers(0, 256, images.shape, np.uint8)
    kinds = images, images / 255, 255 - images, images[:, 4:24, 4:24], noise
    methods = [open_arrays(tmp_path, kind, labels).manifest.preparation.method for kind in kinds]
    assert methods == ["ink", "ink", "resize", "resize", "resize"]
    assert open_arrays(tmp_path, noise, labels, "preparation.method=ink").manifest.preparation.method == "ink"


@pytest.mark.parametrize(
    ("pairs", "counts", "tests"),
    [(0, (1,), ["MNIST"]), (0.5, (1, 2), ["MNIST", "MultiMNIST (shift 4)"]), (1, (2,), ["MultiMNIST (shift 4)"])],
)
def test_a_model_reads_and_is_tested_on_the_counts_it_trains_on(pairs, counts, tests):
    recipe = load_recipe(TINY, [f"data.pairs={pairs}", "architecture.input_size=[1,36,36]"])
    data = open_data(recipe, None, MNIST_SAMPLE, CPU)
    assert (data.manifest.digit_counts, data.manifest.input_size) == (counts, (1, 36, 36))
    assert [trial.title for trial in data.tests] == tests


def test_too_little_data_is_refused(tmp_path, mnist):
    with pytest.raises(DataError, match="two classes with two images"):
        open_arrays(tmp_path, mnist[0][:9], [0] * 8 + [1])
    with pytest.raises(UsageError, match="--data is needed"):
        open_data(load_recipe("fine-tune"), open_bundle("digits").manifest, None, CPU)


@given(
    st.sampled_from(
        ["quickstart", "quickstart-cnn", "capsnet-mnist", "digits-base", "em-mnist", "paper-cnn-multimnist"]
    ),
    st.tuples(st.integers(1, 5), st.integers(1, 300), st.integers(1, 300)),
    st.integers(2, 200),
)
def test_architectures_fit_any_input_and_number_of_classes(name, size, classes):
    fitted = fit_architecture(load_recipe(name).architecture, size, classes)
    assert (fitted.input_size, fitted.classes) == (size, classes)
    assert 1 <= np.prod(getattr(fitted, "primary_grid", None) or fitted.feature_grid) <= 28 * 28


def test_fine_tuning_keeps_the_weights_of_classes_with_the_same_name():
    bundle = open_bundle("digits")
    old, size = stored_tensors(load_network(bundle)), bundle.manifest.input_size
    network = build_network(fit_architecture(bundle.manifest.architecture, size, 3))
    fresh = network.classes.transforms[:, 1].clone()
    share = inherit_weights(network, ("7", "plus", "2"), old, bundle.manifest)
    new = stored_tensors(network)
    assert 0.9 < share < 1
    assert torch.equal(new["primary.conv.weight"], old["primary.conv.weight"])
    assert torch.equal(new["classes.transforms"][:, [0, 2]], old["classes.transforms"][:, [7, 2]])
    assert torch.equal(new["classes.transforms"][:, 1], fresh)
    assert torch.equal(new["decoder.hidden.0.weight"][:, :16], old["decoder.hidden.0.weight"][:, 7 * 16 : 8 * 16])
