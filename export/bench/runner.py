"""`capsserve bench`: time the back ends and their baselines in turns, so that a busy moment slows them all alike."""

import math
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import cast

import numpy as np

from capsserve.backends import BACKENDS, check_arguments
from capsserve.backends.base import one_line
from capsserve.backends.devices import find_gpu
from capsserve.backends.onnx.sessions import encoders
from capsserve.backends.self_check import mismatch
from capsserve.backends.tensorrt.builder import RTX, TENSORRT, is_installed
from capsserve.bundle import Bundle
from capsserve.bundle.graphs import Precision, Target
from capsserve.cli.terminal import table
from capsserve.cpus import processor_name, usable_cores
from capsserve.errors import BackendError, needs_extra

from ..settings import ExportSettings
from .candidates import EAGER, OPENVINO, STOCK, Arithmetic, Candidate, peak_memory

_TURNS = 5


@dataclass(frozen=True)
class Timing:
    model: str
    backend: str
    device: str
    precision: Arithmetic
    batch: int
    images_per_second: float  # At the median run.
    speedup: float | None  # Over the stock export.
    p50_ms: float
    p99_ms: float
    peak_memory_mb: float  # The process's, on the host, up to this batch size.
    difference: float | None  # The largest from PyTorch; None for NaN.


class Bench:
    """One benchmark. `failures` gathers the back ends that differed from PyTorch, or did not run."""

    def __init__(
        self,
        backend: str,
        device: str,
        precision: Precision | None,
        threads: int | None,
        sizes: list[int],
        seconds: float,
        report: Callable[[str], None],
    ) -> None:
        check_arguments(backend, device, threads)
        self._backend, self._precision, self._seconds, self._report = backend, precision, seconds, report
        self._threads = threads or usable_cores()
        self._device, self.hardware = "cpu", f"{processor_name()}, threads: {self._threads}"
        try:
            if device != "cpu":
                gpu = find_gpu(device)
                self._device, self.hardware = gpu.device, gpu.name
        except BackendError as error:
            if device != "auto" or backend == "tensorrt":
                raise BackendError(f"cannot measure on a GPU: {error}; use --device cpu") from error
        self._sizes = sorted(set(sizes)) or [1, 8, 64 if self._device == "cpu" else 1024]
        self.failures: list[str] = []

    def measure(self, bundle: Bundle) -> list[Timing]:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="capsserve-bench-")))
            spawn = multiprocessing.get_context("spawn")
            workers: dict[Candidate, Executor] = {
                candidate: stack.enter_context(ProcessPoolExecutor(1, spawn))
                for candidate in self._candidates(bundle, scratch)
            }
            return [row for size in self._sizes for row in self._race(bundle.manifest.name, workers, size)]

    def _candidates(self, bundle: Bundle, scratch: Path) -> list[Candidate]:
        precisions = self._precisions(bundle)
        # PyTorch has no int8 here, and a CPU gains nothing from float16.
        plain: Precision = "fp32" if self._device == "cpu" or precisions == ["fp32"] else "fp16"
        found = []
        with self._skipping(f"{STOCK} and {EAGER}", ours=False):
            with needs_extra("train", "the comparison"):
                from .stock import export_stock
            self._report(f"{bundle.manifest.name}: writing the {STOCK}")
            export_stock(bundle, stock := scratch / "stock.onnx", half=plain == "fp16")
            for name, arithmetic in self._peers(plain, "int8" in precisions):
                found.append(Candidate(name, bundle.folder, self._device, arithmetic, self._threads, stock))
        for name, precision in product(self._back_ends(), precisions):
            with self._skipping(name, ours=True):
                folder = self._exported(bundle, name, precision, scratch)
                runs = plain if name == "torch" else precision
                found.append(Candidate(name, folder, self._device, runs, self._threads))
        return found

    def _precisions(self, bundle: Bundle) -> list[Precision]:
        graph = encoders(bundle)[0]
        if self._precision:
            return [self._precision]
        if self._device != "cpu":
            return ["fp16" if graph.target == "cpu" else graph.precision]
        return list(dict.fromkeys([graph.precision, encoders(bundle, int8=True)[0].precision]))

    def _peers(self, plain: Precision, int8: bool) -> list[tuple[str, Arithmetic]]:
        """Beside our int8 the peers are quantised too, which tells its gain from that of our graphs."""
        peers: list[tuple[str, Arithmetic]] = [(STOCK, plain), (EAGER, plain)]
        if self._device == "cpu" and int8:
            peers.append((STOCK, "int8"))
        if self._device == "cpu" and is_installed("openvino"):
            peers += [(OPENVINO, "fp32"), (OPENVINO, "bf16")]
            if int8 and is_installed("nncf"):
                peers.append((OPENVINO, "int8"))
        return peers

    def _back_ends(self) -> list[str]:
        """The back ends to time. On a CPU the torch back end is PyTorch eager, which has its row already."""
        if self._backend != "auto":
            return [self._backend]
        optional = {"tensorrt": is_installed(TENSORRT) or is_installed(RTX), "torch": is_installed("torch")}
        return ["onnxruntime", *(name for name, installed in optional.items() if installed and self._device != "cpu")]

    def _exported(self, bundle: Bundle, backend: str, precision: Precision, scratch: Path) -> Path:
        """The bundle itself if it already is what this back end wants."""
        target: Target = "cpu" if self._device == "cpu" else "cuda"
        if backend == "tensorrt":
            target = "tensorrt" if is_installed(TENSORRT) else "rtx"
        graph = encoders(bundle, int8=precision == "int8")[0]
        if graph.precision == precision and (graph.target == "cpu") == (target == "cpu"):
            return bundle.folder
        if not (scratch / target).exists():
            with needs_extra("train", f"exporting in {precision}"):
                from ..bundles import export_bundle
            export_bundle(bundle, scratch / target, ExportSettings(target, precision, alone=True), self._report)
        return scratch / target

    def _race(self, model: str, workers: dict[Candidate, Executor], size: int) -> Iterator[Timing]:
        self._report(f"{model}: batch {size}")
        gaps = {}
        for candidate, worker in workers.items():
            with self._skipping(
                f"{candidate.name} in {candidate.precision} at batch {size}", ours=candidate.name in BACKENDS
            ):
                gaps[candidate] = worker.submit(candidate.compare, size).result()
        runs: dict[Candidate, list[float]] = {candidate: [] for candidate in gaps}
        for _ in range(_TURNS):
            for candidate, durations in runs.items():
                durations += workers[candidate].submit(candidate.time, size, self._seconds / _TURNS).result()
        stock = next((float(np.median(runs[each])) for each in runs if each.name == STOCK), None)
        for candidate, durations in runs.items():
            ours = candidate.name in BACKENDS
            if ours and (problem := mismatch(gaps[candidate], cast(Precision, candidate.precision))):
                self.failures.append(f"{model} on {candidate.name} at batch {size}: {problem}")
            p50, p99 = np.percentile(durations, [50, 99]).tolist()
            largest = float(gaps[candidate].max())
            yield Timing(
                model=model,
                backend=candidate.name,
                device=self._device,
                precision=candidate.precision,
                batch=size,
                images_per_second=size / p50,
                speedup=stock and stock / p50,
                p50_ms=p50 * 1000,
                p99_ms=p99 * 1000,
                peak_memory_mb=workers[candidate].submit(peak_memory).result() / 1e6,
                difference=largest if math.isfinite(largest) else None,
            )

    @contextmanager
    def _skipping(self, what: str, ours: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Running out of memory, for one, takes each library's own form.
            self._report(line := f"left out {what}: {one_line(error)}")
            if ours:
                self.failures.append(line)


def render(rows: list[Timing], hardware: str) -> str:
    header = "model, back end, precision, batch, images/s, vs stock, p50 ms, p99 ms, peak memory MB, difference"
    cells = [
        [
            row.model,
            row.backend,
            row.precision,
            str(row.batch),
            f"{row.images_per_second:,.0f}",
            f"{row.speedup:.2f}x" if row.speedup else "",
            f"{row.p50_ms:.2f}",
            f"{row.p99_ms:.2f}",
            f"{row.peak_memory_mb:,.0f}",
            "NaN" if row.difference is None else f"{row.difference:.0e}",
        ]
        for row in rows
    ]
    return f"{hardware}\n\n{table(header.split(', '), cells)}"
