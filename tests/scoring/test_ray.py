import sys

import pytest

from capsserve.errors import CapsserveError, UsageError
from capsserve.scoring.ray_runner import Pool, plan_pool
from capsserve.scoring.runners import open_runner
from capsserve.scoring.scorer import Compute
from tests.scoring.support import started
from tests.support import ROOT

CPU_NODES = [{"CPU": 4.0}, {"CPU": 3.0}, {}]
GPU_NODES = [{"CPU": 4.0}, {"CPU": 16.0, "GPU": 2.0}, {"CPU": 6.0, "GPU": 1.0}]


@pytest.mark.parametrize(
    ("nodes", "compute", "batches", "pool"),
    [
        (CPU_NODES, Compute(), 100, Pool(7, 1, 0, Compute("auto", "cpu", 1, 1))),
        (CPU_NODES, Compute(), 2, Pool(2, 1, 0, Compute("auto", "cpu", 1, 1))),
        (CPU_NODES, Compute(threads=2), 100, Pool(3, 2, 0, Compute("auto", "cpu", 2, 2))),
        ([{}], Compute(workers=20), 100, Pool(20, 1, 0, Compute("auto", "cpu", 1, 1))),
        (GPU_NODES, Compute(), 100, Pool(3, 6, 1, Compute("auto", "auto", 6, 6))),
        (GPU_NODES, Compute(device="cpu"), 100, Pool(26, 1, 0, Compute("auto", "cpu", 1, 1))),
    ],
)
def test_the_pool_has_an_actor_per_gpu_or_else_per_core(nodes, compute, batches, pool):
    assert plan_pool(nodes, compute, batches) == pool


@pytest.mark.parametrize(("compute", "cause"), [(Compute(device="cuda"), "no GPU"), (Compute(threads=8), "8 CPU")])
def test_a_pool_that_could_never_start_is_refused(compute, cause):
    with pytest.raises(CapsserveError, match=cause):
        plan_pool(CPU_NODES, compute, 100)


@pytest.mark.parametrize(
    ("name", "address", "device", "cause"),
    [
        ("spark", None, "auto", "choose local or ray"),
        ("local", "auto", "auto", "add --runner ray"),
        ("ray", "ray://127.0.0.1:10001", "auto", "HOST:PORT"),
        ("ray", None, "cuda:1", "Ray assigns the GPUs"),
    ],
)
def test_wrong_runner_options_are_refused(name, address, device, cause):
    with pytest.raises(UsageError, match=cause):
        open_runner(name, address, "digits", Compute(device=device))


@pytest.mark.slow
@pytest.mark.timeout(1800)  # Longer than a scenario's own, so that it can stop its cluster.
@pytest.mark.parametrize("scenario", ["test_s3", "test_s3_outage", "test_local_ray", "test_two_nodes"])
def test_in_a_namespace_with_only_loopback(scenario, only_loopback, tmp_path):
    target = f"tests/scoring/loopback_scenarios.py::{scenario}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "run", target]
    with (
        (tmp_path / "log").open("w") as log,
        started([*only_loopback, *command], cwd=ROOT, stdout=log, stderr=log) as run,
    ):
        assert run.wait() == 0, (tmp_path / "log").read_text()
