"""Runs that need processes of their own: one that is killed, and two under torchrun."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from capsserve.bundle import open_bundle
from capsserve.nn.networks import build_network
from capsserve.training.data.batches import Batch
from capsserve.training.data.loading import open_data
from capsserve.training.trainer.cluster import Cluster
from capsserve.training.trainer.learner import Learner
from tests.support import MNIST_SAMPLE
from tests.training.support import CPU, TINY, assert_same_run, checkpoint, train

pytestmark = pytest.mark.slow

SIGNALLED = Path(__file__).with_name("signalled.py")


def launch(*command):
    options = {"capture_output": True, "text": True, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
    return subprocess.run(list(map(str, command)), check=False, **options)


def training(out, *overrides):
    settings = [f"--set={override}" for override in overrides]
    return ["train", TINY, "--data", MNIST_SAMPLE, "--out", out, "--device", "cpu", "--threads", "1", *settings]


@pytest.mark.usefixtures("no_export")
def test_after_kill_9_in_the_middle_of_a_checkpoint_resuming_reaches_the_same_weights(tmp_path):
    out = tmp_path / "killed"
    result = launch(sys.executable, SIGNALLED, "SIGKILL", 8, *training(out, "checkpoint_seconds=0"))
    assert result.returncode == -signal.SIGKILL, result.stderr
    assert checkpoint(out)[0].step == 7
    assert list(out.glob(".*.draft"))
    train(out, resume=True)
    train(tmp_path / "unbroken")
    assert_same_run(out, tmp_path / "unbroken")
    assert not list(out.glob(".*.draft"))


class BothHalves:
    """In one process, the batches that two would draw."""

    def __init__(self, sampler):
        self.sampler, self.step = sampler, 0

    def draw(self, size, _):
        self.step += 1
        seeds = [int(np.random.SeedSequence([0, self.step, rank]).generate_state(1)[0]) for rank in (0, 1)]
        halves = [self.sampler.draw(size // 2, torch.Generator().manual_seed(seed)) for seed in seeds]
        return Batch(*map(torch.cat, zip(*halves, strict=True)))


def test_two_processes_stop_together_resume_and_learn_what_one_would(tmp_path, only_loopback):
    torchrun = [*only_loopback, sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", "--master-port=29500"]
    # Batch normalisation would see each half alone.
    arguments = training(tmp_path, "architecture.stem.0.batch_norm=false")
    stopped = launch(*torchrun, SIGNALLED, "SIGTERM", 6, *arguments)
    assert "error: stopped after step 6" in stopped.stderr
    assert checkpoint(tmp_path)[0].step == 6
    resumed = launch(*torchrun, "-m", "capsserve", *arguments, "--resume")
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.count("the model is in") == 1
    assert open_bundle(tmp_path).manifest.training["hardware"].startswith("2 CPU threads")

    record, tensors = checkpoint(tmp_path)
    data = open_data(record.recipe, None, MNIST_SAMPLE, CPU)
    torch.manual_seed(0)
    alone = Learner(build_network(data.manifest.architecture), record.recipe, BothHalves(data.sampler), Cluster(CPU))
    for step in range(1, record.step + 1):
        alone.step(step)
    for name, parameter in alone.network.named_parameters():
        torch.testing.assert_close(tensors[f"network.{name}"], parameter, rtol=0, atol=1e-3)
