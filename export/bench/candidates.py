"""One row's runner in `capsserve bench`. Each lives in a process of its own, so that its memory is its own."""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from capsserve.backends import open_backend
from capsserve.backends.devices import find_gpu
from capsserve.backends.self_check import differences, read_reference
from capsserve.bundle import open_bundle
from capsserve.bundle.graphs import Precision
from capsserve.tensors import Floats, Outputs

STOCK = "stock export"
EAGER = "torch eager"

Infer = Callable[[Floats], Outputs]


@dataclass(frozen=True)
class Candidate:
    name: str  # A back end's, STOCK or EAGER.
    bundle: Path
    device: str
    precision: Precision
    threads: int
    stock_graph: Path | None = None

    def compare(self, size: int) -> Floats:
        """The differences from PyTorch at this batch size. It is the warm-up as well."""
        images, expected = _reference(self.bundle)
        gaps = []
        for start in range(0, len(images), size):
            rows = np.arange(start, start + size) % len(images)
            wanted: Outputs = {"scores": expected["scores"][rows], "poses": expected["poses"][rows]}
            gaps.append(differences(_open(self)(images[rows]), wanted))
        return np.concatenate(gaps)

    def time(self, size: int, seconds: float) -> list[float]:
        """Time one run or more, from host memory to host memory."""
        images, infer = _reference(self.bundle)[0], _open(self)
        batch = images[-np.arange(1, size + 1) % len(images)]
        marks = [time.perf_counter()]
        while len(marks) == 1 or marks[-1] < marks[0] + seconds:
            infer(batch)
            marks.append(time.perf_counter())
        durations: list[float] = np.diff(marks).tolist()
        return durations


def peak_memory() -> int:
    """This process's, in bytes."""
    if sys.platform == "linux":  # Its getrusage would count the peak of the parent too.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    elif sys.platform == "win32":  # noqa: RET505 - mypy follows only whole chains of platforms.
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@cache
def _reference(bundle: Path) -> tuple[Floats, Outputs]:
    return read_reference(open_bundle(bundle))


@cache
def _open(candidate: Candidate) -> Infer:
    if candidate.name == STOCK:
        return _open_stock(candidate)
    if candidate.name == EAGER:
        return _open_eager(candidate)
    return open_backend(open_bundle(candidate.bundle), candidate.name, candidate.device, candidate.threads).infer


def _open_stock(candidate: Candidate) -> Infer:
    """Open the stock export with ONNX Runtime's defaults."""
    import onnxruntime

    from capsserve.backends.onnx.cuda import cuda_session
    from capsserve.backends.onnx.sessions import open_session, run_encoder

    assert candidate.stock_graph is not None
    graph = candidate.stock_graph.read_bytes()
    if candidate.device != "cpu":
        return partial(run_encoder, cuda_session(graph, b"", find_gpu(candidate.device), tuned=False))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = candidate.threads
    options.log_severity_level = 3  # Errors only.
    return partial(run_encoder, open_session(graph, b"", options))


def _open_eager(candidate: Candidate) -> Infer:
    import torch

    from capsserve.nn.weights import load_network

    torch.set_num_threads(candidate.threads)
    device = torch.device(candidate.device)
    network = load_network(open_bundle(candidate.bundle)).to(device)

    def infer(batch: Floats) -> Outputs:
        with torch.inference_mode(), torch.autocast(device.type, torch.float16, enabled=candidate.precision == "fp16"):
            scores, poses = network(torch.from_numpy(batch).to(device))
        return {"scores": scores.float().cpu().numpy(), "poses": poses.float().cpu().numpy()}

    return infer
