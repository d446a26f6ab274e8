"""Runs in this process, which spares each test the seconds that importing PyTorch takes."""

import json
from pathlib import Path

import torch

from capsserve.training import run
from capsserve.training.output.checkpoints import CHECKPOINT_FILE, METRICS_FILE, parse_checkpoint
from capsserve.training.trainer.cluster import join_cluster
from tests.support import MNIST_SAMPLE

TINY = str(Path(__file__).with_name("tiny.toml"))
CPU = torch.device("cpu")


def train(out, *overrides, recipe=TINY, data=MNIST_SAMPLE, resume=False):
    with join_cluster("cpu", 1) as cluster:
        return run.train(run.RunFlags(recipe, out, data, overrides, resume, 1), cluster)


def checkpoint(out):
    return parse_checkpoint((out / CHECKPOINT_FILE).read_bytes(), out / CHECKPOINT_FILE)


def metrics(out):
    """Without the times, which no two runs share."""
    return [json.loads(line) | {"seconds": 0} for line in (out / METRICS_FILE).read_text().splitlines()]


def assert_same_run(one, other):
    torch.testing.assert_close(checkpoint(one)[1], checkpoint(other)[1], rtol=0, atol=0)
    assert metrics(one) == metrics(other)
