"""Parity of every model, back end and precision, the speed table and a short training run, as one report.

python -m benchmarks.device.report [--out device-report.md] [--device cuda] [--minutes 7.5]

Each step is a process of its own. One that fails, crashes or hangs costs only its own row.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from capsserve.backends.devices import list_gpus
from capsserve.backends.tensorrt.builder import RTX, TENSORRT, is_installed
from capsserve.bundle import shipped_names
from capsserve.cli.terminal import table
from capsserve.cpus import processor_name, usable_cores
from capsserve.errors import BackendError
from capsserve.evaluation.datasets import read_idx_set

from .parity import DOES_NOT_APPLY

_MNIST_SAMPLE = Path(__file__).parents[2] / "tests" / "data" / "mnist"
_SPEED_SHARE = 0.4  # Of the time, at most. The speed table runs first and alone, and the rest share the cores.
_LAST_LINES = 15


@dataclass(frozen=True)
class Step:
    name: str
    status: str  # passed, FAILED, OUT OF TIME or skipped.
    seconds: float
    output: str

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2][:200].replace("|", "/")


def run(name: str, arguments: Sequence[object], deadline: float, scratch: Path) -> Step:
    started = time.monotonic()
    if started >= deadline:
        return Step(name, "OUT OF TIME", 0, "it was not started")
    # With a cache of its own, a step's engines neither wait for another's nor end up in the user's.
    variables = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=scratch), "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", *map(str, arguments)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=variables, start_new_session=True)
        try:
            status = {0: "passed", DOES_NOT_APPLY: "skipped"}.get(process.wait(deadline - started), "FAILED")
        except subprocess.TimeoutExpired:
            status = "OUT OF TIME"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        step = Step(name, status, time.monotonic() - started, log.read())
    print(f"{step.name}: {step.status}", file=sys.stderr)
    return step


def parity_checks(models: Sequence[str], device: str, scratch: Path) -> dict[str, list[object]]:
    """Each step's arguments, by its name. The quick ones, which need no export on a CPU, come first."""
    backends = ["onnxruntime", "torch"]
    if device != "cpu" and (is_installed(TENSORRT) or is_installed(RTX)):
        backends.append("tensorrt")
    return {
        f"{model}, {backend}, {precision}": ["benchmarks.device.parity", model, precision, backend, device, scratch]
        for precision, backend, model in product(("fp32", "fp16", "int8"), backends, models)
        if backend != "torch" or precision == "fp32" or (precision == "fp16" and device != "cpu")
    }


def training(device: str, scratch: Path) -> list[object]:
    images, labels = read_idx_set(_MNIST_SAMPLE, "train")
    np.savez(scratch / "digits.npz", images=images, labels=labels)
    command = ["capsserve", "train", "quickstart", "--device", device, "--threads", 1, "--set", "steps=200"]
    return [*command, "--data", scratch / "digits.npz", "--out", scratch / "run"]


def render(hardware: str, steps: Sequence[Step], shown: Sequence[Step], seconds: float) -> str:
    bad = [step for step in steps if step.status.isupper()]
    rows = [[step.name, step.status, f"{step.seconds:.0f}", "" if step in shown else step.last_line] for step in steps]
    parts = [
        f"# capsserve on {hardware}",
        f"{len(bad)} of {len(steps)} steps went wrong, in {seconds / 60:.1f} minutes.",
        table(["step", "result", "seconds", "last line"], rows),
        *(f"## {step.name}\n\n```\n{step.output.strip()}\n```" for step in shown),
    ]
    for step in (step for step in bad if step not in shown and step.seconds and step.output):
        parts.append("\n".join([f"## {step.name}", "", "```", *step.output.splitlines()[-_LAST_LINES:], "```"]))
    return "\n\n".join(parts) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("device-report.md"))
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the first GPU, if there is one")
    parser.add_argument("--minutes", type=float, default=7.5)
    parser.add_argument("--model", action="append", help="default: every shipped one, and capsnet-mnist for speed")
    given, started = parser.parse_args(), time.monotonic()
    gpu = None
    with suppress(BackendError):
        gpu = list_gpus()[0].name
    device = given.device or ("cuda" if gpu else "cpu")
    hardware = (gpu or "a missing GPU") if device == "cuda" else processor_name()
    seconds = 60 * given.minutes

    given.out.touch()  # A place that cannot be written is better found now.
    with tempfile.TemporaryDirectory(prefix="capsserve-") as folder, ThreadPoolExecutor(usable_cores()) as threads:
        scratch = Path(folder)
        bench = ["capsserve", "bench", "--device", device, "--model", (given.model or ["capsnet-mnist"])[0]]
        speed = run("speed", [*bench, "--seconds", 0.5], started + _SPEED_SHARE * seconds, scratch)
        others = {
            "training": training(device, scratch),
            **parity_checks(given.model or shipped_names(), device, scratch),
        }
        steps = [speed, *threads.map(lambda name: run(name, others[name], started + seconds, scratch), others)]
    given.out.write_text(render(hardware, steps, steps[:2], time.monotonic() - started), encoding="utf-8")
    print(given.out)
    return int(any(step.status.isupper() for step in steps))


if __name__ == "__main__":
    sys.exit(main())
