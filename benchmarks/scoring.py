"""What `capsserve score` costs. Each run is the whole command, from its start to its exit. Linux or macOS.

python -m benchmarks.scoring overhead | dataloader | scale | ray | rate --folder PHOTOS
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import orjson
import psutil
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from capsserve.bundle import WEIGHTS_FILE, open_bundle, seal_bundle
from capsserve.bundle.architecture import CnnArchitecture, PooledConvolution
from capsserve.bundle.manifest import Manifest
from capsserve.cpus import usable_cores
from capsserve.evaluation.datasets import read_labelled_idx
from capsserve.model import Model
from capsserve.nn.networks import build_network
from capsserve.nn.weights import load_network, save_weights
from capsserve.plugins import export_bundle

_DIGITS = read_labelled_idx(Path(__file__).parents[1] / "tests/data/mnist", "test", "mnist").images
_FILES_IN_SUBFOLDER = 1000
_BATCH = 64


@dataclass(frozen=True)
class Run:
    images: int
    seconds: float
    scoring_seconds: float  # Without loading the model, listing the folder and writing the table.
    processor_seconds: float  # Of the command and its decoding processes.
    peak_bytes: int  # Resident, summed over those processes.

    def __str__(self) -> str:
        return (
            f"{self.images:,} images in {self.seconds:.1f} s: {self.images / self.seconds:,.0f} images/s "
            f"({self.images / self.scoring_seconds:,.0f} while scoring), {self.peak_bytes / 1e6:.0f} MB"
        )


class Pictures(Dataset[torch.Tensor]):
    """What `ImageFolder` with `ToTensor` does."""

    def __init__(self, folder: Path) -> None:
        self._paths = sorted(folder.rglob("*.png"))

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        with Image.open(self._paths[index]) as image:
            return torch.from_numpy(np.array(image.convert("L")))[None] / 255


def overhead(scratch: Path, arguments: argparse.Namespace) -> None:
    """Processor time for each small PNG, beyond what `infer` takes."""
    count = 20_000
    run = _score(_write_pngs(scratch, 0, count), arguments.model, scratch)
    model = Model(arguments.model)
    batch = _DIGITS[:256] / np.float32(255)
    model.infer(batch)
    started, repeats = time.process_time(), count // len(batch)
    for _ in range(repeats):
        model.infer(batch)
    infer, total = (time.process_time() - started) / (repeats * len(batch)), run.processor_seconds / count
    print(f"{run}\nms per image: {total * 1e3:.3f} in all, {infer * 1e3:.3f} infer, {(total - infer) * 1e3:.3f} on top")


def dataloader(scratch: Path, _arguments: argparse.Namespace) -> None:
    """The paper's network beside a PyTorch loop, which is not charged for its imports or for loading the model."""
    count, name = 10_000, "capsnet-mnist"
    folder, network = _write_pngs(scratch, 0, count), load_network(open_bundle(name))
    torch.set_num_threads(usable_cores())
    loops = []
    for workers in (0, usable_cores()):
        started = time.perf_counter()
        with torch.inference_mode():
            for batch in DataLoader(Pictures(folder), _BATCH, num_workers=workers):
                network(batch)[0].argmax(1).tolist()
        loops.append(time.perf_counter() - started)
        print(f"PyTorch, {workers} workers: {count / loops[-1]:,.0f} images/s")
    run = _score(folder, name, scratch)
    print(f"capsserve: {run}\n{min(loops) / run.seconds:.2f} times the faster loop")


def scale(scratch: Path, _arguments: argparse.Namespace) -> None:
    """Ten times the files, with a network so small that it cannot hide what the rest costs."""
    model = _tiny_model(scratch)
    small = _score(_write_pngs(scratch, 0, 20_000), model, scratch)
    large = _score(_write_pngs(scratch, 20_000, 200_000), model, scratch)
    growth = (large.peak_bytes - small.peak_bytes) / 1e6
    print(f"{small}\n{large}\n{large.seconds / small.seconds:.1f} times the time, {growth:+.0f} MB")


def ray(scratch: Path, arguments: argparse.Namespace) -> None:
    """Both runners on one machine. One image shows the cost of starting."""
    for count in (1, 20_000):
        folder = _write_pngs(scratch, 0, count)
        for runner in ("local", "ray"):
            print(f"{runner}: {_score(folder, arguments.model, scratch, '--runner', runner)}")


def rate(scratch: Path, arguments: argparse.Namespace) -> None:
    """Your own pictures, in turns with another release if one is named. Each keeps its best of three runs."""
    pythons, flags = [sys.executable, *filter(None, [arguments.other])], ("--digits", arguments.digits)
    rounds = [
        [_score(arguments.folder.resolve(), arguments.model, scratch, *flags, python=python) for python in pythons]
        for _ in range(3)
    ]
    ours, *others = (min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True))
    print(ours)
    for other in others:
        print(f"the other release: {other}\n{other.seconds / ours.seconds:.2f} times as fast")


def _write_pngs(scratch: Path, start: int, stop: int) -> Path:
    contents = [cv2.imencode(".png", digit[0])[1].tobytes() for digit in _DIGITS]
    for index in range(start, stop):
        subfolder = scratch / "images" / f"part-{index // _FILES_IN_SUBFOLDER:03}"
        subfolder.mkdir(parents=True, exist_ok=True)
        (subfolder / f"{index:06}.png").write_bytes(contents[index % len(contents)])
    return scratch / "images"


def _tiny_model(scratch: Path) -> str:
    stem = (PooledConvolution(channels=4, kernel=4, stride=4),)
    architecture = CnnArchitecture(input_size=(1, 28, 28), stem=stem, dropout=0)
    network, folder = build_network(architecture), scratch / "weights"
    folder.mkdir()
    save_weights(network, folder / WEIGHTS_FILE)
    parameters, labels = sum(tensor.numel() for tensor in network.parameters()), tuple("0123456789")
    manifest = Manifest(name="tiny", architecture=architecture, parameters=parameters, labels=labels, digit_counts=(1,))
    return str(export_bundle(seal_bundle(folder, manifest), scratch / "model").folder)


def _score(folder: Path, model: str, scratch: Path, *flags: str, python: str = sys.executable) -> Run:
    command = [python, "-m", "capsserve", "score", str(folder), "--model", model, "--json", *flags]
    before, started, peak = os.times(), time.perf_counter(), 0
    command += ["--out", str(scratch / "r.csv"), "--overwrite"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=scratch) as process:
        while process.returncode is None:
            peak = max(peak, _resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(timeout=0.25)
    seconds, after = time.perf_counter() - started, os.times()
    if not output:
        sys.exit(process.returncode)
    summary = orjson.loads(output)
    processor = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(summary["images"], seconds, summary["seconds"], processor, peak)


def _resident_bytes(pid: int) -> int:
    try:
        top = psutil.Process(pid)
        return sum(process.memory_info().rss for process in [top, *top.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


def main() -> None:
    measures = {measure.__name__: measure for measure in (overhead, dataloader, scale, ray, rate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--model", default="digits", help="for overhead, ray and rate")
    parser.add_argument("--folder", type=Path, help="the pictures for rate")
    parser.add_argument("--digits", default="auto", help="for rate")
    parser.add_argument("--other", metavar="PYTHON", help="for rate: an interpreter that has another release")
    arguments = parser.parse_args()
    if arguments.measure == "rate" and not arguments.folder:
        parser.error("rate needs --folder")
    with tempfile.TemporaryDirectory(prefix="capsserve-") as scratch:
        measures[arguments.measure](Path(scratch), arguments)


if __name__ == "__main__":
    main()
