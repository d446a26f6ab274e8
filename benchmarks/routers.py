"""The routing algorithms side by side, and how uncertainty responds to hiding part of a digit. Linux or macOS.

python -m benchmarks.routers [--data MNIST] [--count N] [MODEL...]
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from capsserve.bundle.architecture import CapsuleArchitecture, MatrixArchitecture
from capsserve.bundle.manifest import Manifest
from capsserve.cli.terminal import table
from capsserve.cpus import processor_name
from capsserve.evaluation.affine import make_affine
from capsserve.evaluation.datasets import as_floats, read_idx_set
from capsserve.evaluation.downloads import download
from capsserve.export.bench.candidates import peak_memory
from capsserve.model import Model
from capsserve.reading.options import ReadOptions
from capsserve.reading.uncertainty import spread
from capsserve.tensors import Floats, fit_batch
from tests.harness.occlusion import hidden

Digits = NDArray[np.uint8]  # [N, 28, 28]

MODELS = ["capsnet-mnist", "em-mnist", "vb-mnist", "uncertainty-mnist", "star-mnist"]
_SIDE = 28
_HIDDEN_SIDES = (0, 6, 10, 14)
_HIDDEN_SIDE = 10
_UNCERTAINTY_IMAGES = 2000
_BATCH, _TIMED_RUNS = 64, 20


def warped(digits: Digits) -> Digits:
    """The affNIST-like set, cut back to 28x28 around each digit's centre of mass."""
    cut = []
    for image in make_affine(digits, len(digits)):
        moments = cv2.moments(image)
        left, top = (round(moments[axis] / moments["m00"]) + _SIDE // 2 for axis in ("m10", "m01"))
        cut.append(np.pad(image, _SIDE)[top : top + _SIDE, left : left + _SIDE])
    return np.stack(cut)


def speed_and_memory(name: str) -> tuple[float, int]:
    """Images per second of processor time, and the process's peak bytes. It needs a process of its own."""
    model = Model(name, "onnxruntime", "cpu", threads=1)
    batch = np.random.default_rng(0).random((_BATCH, *model.manifest.input_size), np.float32)
    seconds = []
    for _ in range(_TIMED_RUNS):
        start = time.process_time()
        model.run(batch)
        seconds.append(time.process_time() - start)
    return _BATCH / float(np.median(seconds)), peak_memory()


def comparison(models: list[Model], digits: Digits, labels: NDArray[np.int64]) -> str:
    sets, rows = [digits, warped(digits), hidden(digits, _HIDDEN_SIDE)], []
    for model in models:
        errors = [np.mean(model.run(_inputs(model, each))["scores"].argmax(axis=1) != labels) for each in sets]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            speed, memory = worker.submit(speed_and_memory, str(model.bundle.folder)).result()
        figures = [*(f"{error:.2%}" for error in errors), f"{speed:,.0f}", f"{memory / 1e6:.0f}"]
        rows.append([*_description(model.manifest), *figures])
    header = ["model", "routing", "steps x batch", "parameters", "MNIST", "warped", "hidden", "images/s", "peak MB"]
    return table(header, rows)


def uncertainty_under_occlusion(model: Model, digits: Digits, labels: NDArray[np.int64]) -> str:
    rows = []
    for side in _HIDDEN_SIDES:
        inputs = _inputs(model, hidden(digits, side))
        outputs, draws = model.run(inputs), model.backend.draws(inputs)
        wrong, uncertainty = outputs["scores"].argmax(axis=1) != labels, spread(draws)
        doubt = 1 - model.decide(outputs, ReadOptions()).confidence
        errors = wrong.mean(), np.mean(draws.mean(axis=1).argmax(axis=1) != labels)
        areas = (f"{_area_under_roc(values, wrong):.3f}" for values in (uncertainty, doubt))
        rows.append([f"{side}x{side}", *(f"{error:.2%}" for error in errors), f"{uncertainty.mean():.4f}", *areas])
    header = ["hidden", "error", "error of the draws' mean", "mean uncertainty", "its AUROC", "confidence's AUROC"]
    return table(header, rows)


def _inputs(model: Model, digits: Digits) -> Floats:
    return fit_batch(as_floats(digits[:, None]), model.manifest.input_size)


def _description(manifest: Manifest) -> list[str]:
    architecture, routing = manifest.architecture, "none"
    if isinstance(architecture, CapsuleArchitecture | MatrixArchitecture):
        routing = f"{architecture.routing.algorithm} x {architecture.routing.iterations}"
    budget: Any = manifest.training.get("recipe", manifest.training)
    return [manifest.name, routing, f"{budget['steps']:,} x {budget['batch']}", f"{manifest.parameters:,}"]


def _area_under_roc(doubt: Floats, wrong: NDArray[np.bool_]) -> float:
    """The chance that a wrong answer is doubted more than a right one."""
    order = np.sign(doubt[wrong, None] - doubt[~wrong])
    return float(order.mean() + 1) / 2 if order.size else float("nan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--data", type=Path, help="MNIST's IDX files. Default: download them.")
    parser.add_argument("--count", type=int, default=10_000, help="How many of the test digits to use.")
    arguments = parser.parse_args()
    digits, labels = read_idx_set(arguments.data or download("mnist"), "test")
    digits, labels = digits[: arguments.count], labels[: arguments.count]
    models = [Model(name, "onnxruntime", "cpu") for name in arguments.models]
    print(f"{len(digits):,} test digits; {processor_name()}\n\n{comparison(models, digits, labels)}")
    digits, labels = digits[:_UNCERTAINTY_IMAGES], labels[:_UNCERTAINTY_IMAGES]
    for model in models:
        if model.manifest.architecture.draws:
            found = uncertainty_under_occlusion(model, digits, labels)
            print(f"\n{model.manifest.name}, {len(digits):,} test digits\n\n{found}")


if __name__ == "__main__":
    main()
