"""How far fp16 and int8 exports move the answers on whole test sets.

    python benchmarks/precision.py MNIST_FOLDER [MODEL...]

The GPU graphs run on the CPU, with every float16 result rounded as a GPU rounds it.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks.reading.data import data_folder
from capsserve.backends import open_backend
from capsserve.backends.batches import join, split
from capsserve.backends.onnx.sessions import encoders, open_session, run_encoder, session_options
from capsserve.bundle import Bundle, open_bundle, shipped_names
from capsserve.cli.terminal import table
from capsserve.cpus import usable_cores
from capsserve.evaluation.datasets import read_labelled_idx
from capsserve.evaluation.trials import Trial, possible_trials
from capsserve.export.bundles import export_bundle
from capsserve.export.passes.editing import serialise
from capsserve.export.passes.half import emulate_half
from capsserve.export.settings import ExportSettings
from capsserve.tensors import Floats, Integers, Outputs, fit_batch

_EXPORTS = (ExportSettings("cuda", "fp16", alone=True), ExportSettings("cpu", "int8"), ExportSettings("jetson", "int8"))


def answers(infer: Callable[[Floats], Outputs], bundle: Bundle, trial: Trial) -> Integers:
    images = fit_batch(trial.images / np.float32(255), bundle.manifest.input_size)
    scores = join(map(infer, split(images, 32)))["scores"]
    return np.sort(np.argsort(scores)[:, -trial.truth.shape[1] :]).astype(np.int32)


def error(found: Integers, trial: Trial) -> float:
    return float((found != np.sort(trial.truth)).any(axis=1).mean())


def compare(bundle: Bundle, mnist: Path, threads: int) -> Iterator[list[str]]:
    trials = possible_trials(read_labelled_idx(mnist, "test", "mnist"), bundle.manifest)
    exact = [
        answers(open_backend(bundle, "onnxruntime", "cpu", threads, "fp32").infer, bundle, trial) for trial in trials
    ]
    for settings in _EXPORTS:
        with tempfile.TemporaryDirectory() as scratch:
            exported = export_bundle(bundle, Path(scratch), settings)
            graph = serialise(emulate_half(onnx.load(exported.folder / encoders(exported)[0].file)))
        infer = partial(run_encoder, open_session(graph, b"", session_options(threads, settings.target)))
        for trial, expected in zip(trials, exact, strict=True):
            found = answers(infer, bundle, trial)
            agreement = (found == expected).all(axis=1).mean()
            figures = (f"{share:.2%}" for share in (agreement, error(expected, trial), error(found, trial)))
            yield [bundle.manifest.name, trial.title, f"{settings.target} {settings.precision}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=data_folder("t10k-images-idx3-ubyte*"))
    parser.add_argument(
        "models", nargs="*", default=[name for name in shipped_names() if open_bundle(name).manifest.reads_symbols]
    )
    parser.add_argument("--threads", type=int, default=usable_cores())
    arguments = parser.parse_args()
    rows = []
    for name in arguments.models:
        for row in compare(open_bundle(name), arguments.mnist, arguments.threads):
            print(*row, file=sys.stderr)
            rows.append(row)
    print(table(["model", "test set", "export", "same answer", "fp32 error", "error"], rows))


if __name__ == "__main__":
    main()
