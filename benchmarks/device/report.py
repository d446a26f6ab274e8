"""Parity of every model, back end and precision, the speed table and a short training run, as one report.

python -m benchmarks.device.report [--out device-report.md] [--device cuda] [--minutes 7.5]

Each step is a process of its own, with a share of the time. One that fails, crashes or hangs costs only its own row.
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
# The shares of the time at which parity and then the speed table must have ended. Training gets the rest.
_PARITY_ENDS, _SPEED_ENDS = 0.55, 0.8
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


def run(name: str, arguments: Sequence[object], deadline: float, cache: Path) -> Step:
    started = time.monotonic()
    if started >= deadline:
        return Step(name, "OUT OF TIME", 0, "it was not started")
    # With a cache of its own, a step's engines neither wait for another's nor end up in the user's.
    variables = os.environ | {"XDG_CACHE_HOME": str(cache), "PYTHONUNBUFFERED": "1"}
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


def parity(models: Sequence[str], device: str, deadline: float, scratch: Path) -> list[Step]:
    ways = [("onnxruntime", precision) for precision in ("fp32", "fp16", "int8")]
    if device != "cpu" and (is_installed(TENSORRT) or is_installed(RTX)):
        ways += [("tensorrt", precision) for precision in ("fp32", "fp16", "int8")]
    ways += [("torch", "fp32"), *([("torch", "fp16")] if device != "cpu" else [])]

    def check(model: str, backend: str, precision: str) -> Step:
        arguments = ["benchmarks.device.parity", model, precision, backend, device, scratch]
        return run(f"{model}, {backend}, {precision}", arguments, deadline, scratch / f"{model}-{backend}-{precision}")

    with ThreadPoolExecutor(usable_cores()) as threads:
        return [each.result() for each in [threads.submit(check, model, *way) for way in ways for model in models]]


def render(hardware: str, steps: Sequence[Step], shown: Sequence[Step], seconds: float) -> str:
    bad = [step for step in steps if step.status.isupper()]
    rows = [[step.name, step.status, f"{step.seconds:.0f}", "" if step in shown else step.last_line] for step in steps]
    parts = [
        f"# capsserve on {hardware}",
        f"{len(bad)} of {len(steps)} steps went wrong, in {seconds / 60:.1f} minutes.",
        table(["step", "result", "seconds", "last line"], rows),
        *(f"## {step.name}\n\n```\n{step.output.strip()}\n```" for step in shown),
    ]
    for step in (step for step in bad if step not in shown):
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

    def by(share: float) -> float:
        return float(started + 60 * given.minutes * share)

    given.out.touch()  # A place that cannot be written is better found now.
    with tempfile.TemporaryDirectory(prefix="capsserve-") as folder:
        scratch = Path(folder)
        steps = parity(given.model or shipped_names(), device, by(_PARITY_ENDS), scratch)
        bench = ["capsserve", "bench", "--device", device, "--model", (given.model or ["capsnet-mnist"])[0]]
        steps.append(run("speed", [*bench, "--seconds", 0.5], by(_SPEED_ENDS), scratch))
        images, labels = read_idx_set(_MNIST_SAMPLE, "train")
        np.savez(scratch / "digits.npz", images=images, labels=labels)
        training = ["capsserve", "train", "quickstart", "--device", device, "--data", scratch / "digits.npz"]
        steps.append(run("training", [*training, "--out", scratch / "run", "--set", "steps=200"], by(1), scratch))
    given.out.write_text(render(hardware, steps, steps[-2:], time.monotonic() - started), encoding="utf-8")
    print(given.out)
    return int(any(step.status.isupper() for step in steps))


if __name__ == "__main__":
    sys.exit(main())
