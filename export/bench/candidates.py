"""One row's runner in `capsserve bench`. Each lives in a process of its own, so that its memory is its own."""

import re
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from capsserve.backends import PRECISIONS, open_backend
from capsserve.backends.self_check import differences, read_reference
from capsserve.bundle import open_bundle
from capsserve.bundle.graphs import Precision
from capsserve.tensors import Floats, Outputs

from ..samples import calibration_sample
from .peers import Infer, open_onnxruntime, open_openvino

STOCK = "stock export"
OPENVINO = "OpenVINO"
EAGER = "torch eager"

Arithmetic = Precision | Literal["bf16"]


@dataclass(frozen=True)
class Candidate:
    name: str  # A back end's, STOCK, OPENVINO or EAGER.
    bundle: Path
    device: str
    precision: Arithmetic
    threads: int
    stock_graph: Path | None = None  # What a peer runs.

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
    bundle, precision = open_bundle(candidate.bundle), candidate.precision
    if candidate.name == EAGER:
        return _open_eager(candidate)
    if candidate.stock_graph is None:
        wanted = precision if precision in PRECISIONS else "auto"
        return open_backend(bundle, candidate.name, candidate.device, candidate.threads, wanted).infer
    calibration = calibration_sample(bundle.manifest, None) if precision == "int8" else None
    if candidate.name == STOCK:
        return open_onnxruntime(candidate.stock_graph, candidate.device, candidate.threads, calibration)
    return open_openvino(candidate.stock_graph, precision == "bf16", candidate.threads, calibration)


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
