import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from capsserve.errors import UsageError
from capsserve.nn.networks import build_network
from capsserve.training.config.files import load_recipe
from capsserve.training.config.recipe import Optimiser
from capsserve.training.data.loading import open_data
from capsserve.training.trainer.cluster import Cluster
from capsserve.training.trainer.learner import Learner, learning_rate
from capsserve.training.trainer.losses import Objective
from tests.support import MNIST_SAMPLE
from tests.training.support import CPU, TINY


def make_learner(*overrides, cluster=None):
    recipe = load_recipe(TINY, overrides)
    data = open_data(recipe, None, MNIST_SAMPLE, CPU)
    return Learner(build_network(data.manifest.architecture), recipe, data.sampler, cluster or Cluster(CPU)), data


def test_the_rate_warms_up_and_then_falls():
    cosine = [learning_rate(Optimiser(rate=1, warmup_steps=10), step, 1000) for step in (1, 10, 501, 1000)]
    assert cosine == pytest.approx([0.1, 1, 0.5, 0], abs=1e-3)
    paper = load_recipe("paper-mnist")
    rates = [learning_rate(paper.optimiser, step, paper.steps) for step in (2000, 4000, 10**6)]
    assert rates == pytest.approx([0.96e-3, 0.96**2 * 1e-3, 1e-6])


def test_a_rate_share_slows_only_its_part():
    learner, _ = make_learner("optimiser.rate_shares.stem=0")
    before = {name: parameter.clone() for name, parameter in learner.network.named_parameters()}
    learner.step(1)
    for name, parameter in learner.network.named_parameters():
        assert torch.equal(parameter, before[name]) == name.startswith("stem."), name


def test_batch_statistics_are_kept_on_request():
    for keep in ("true", "false"):
        learner, _ = make_learner(f"keep_statistics={keep}", "architecture.stem.0.batch_norm=true")
        learner.step(1)
        assert learner.network.stem[0].norm.running_mean.any() == (keep == "false")


def test_the_average_follows_the_weights_at_the_recipes_pace():
    learner, _ = make_learner("optimiser.averaging=0.75", "steps=1000")
    start = learner.average.primary.conv.weight.clone()
    learner.step(500)
    expected = 0.75 * start + 0.25 * learner.network.primary.conv.weight
    torch.testing.assert_close(learner.average.primary.conv.weight, expected)


def test_settings_that_do_not_suit_the_network_or_the_cluster_are_refused():
    with pytest.raises(UsageError, match=r"'stme'.*stem, primary"):
        make_learner("optimiser.rate_shares.stme=0")
    with pytest.raises(UsageError, match="among 3 processes"):
        make_learner(cluster=Cluster(CPU, size=3))


@pytest.mark.parametrize("warp", ["true", "false"])
def test_a_step_has_no_operation_that_would_wait_for_a_gpu(warp):
    learner, _ = make_learner("data.pairs=0.5", f"data.warp={warp}")
    operations = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
            operations.add(operation.overloadpacket.__name__)
            return operation(*args, **kwargs or {})

    with Recorder():
        learner.step(1)
    assert "convolution_backward" in operations
    assert not operations & {"_local_scalar_dense", "nonzero", "masked_select", "bincount", "equal"}


@pytest.mark.slow
def test_the_objective_compiles_as_one_graph_in_bfloat16():
    learner, data = make_learner("data.pairs=0.5")
    objective = Objective(learner.network, load_recipe(TINY).loss)
    inputs = *data.sampler.draw(8, torch.Generator().manual_seed(0)), torch.tensor(0.5)
    with torch.autocast("cpu", torch.bfloat16):
        losses = torch.compile(objective, fullgraph=True, backend="aot_eager")(*inputs)
    losses.sum().backward()
    torch.testing.assert_close(losses, objective(*inputs), rtol=0.05, atol=0)
    assert all(parameter.grad.isfinite().all() for parameter in learner.network.parameters())
