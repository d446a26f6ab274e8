"""Read digits, written numbers and forms with this bundle, as capsserve does.

It needs Python 3.10, NumPy, Pillow and OpenCV, and either TensorRT, after build_engine.py, or ONNX Runtime.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from capsserve.cli.answers import print_predictions
from capsserve.cli.terminal import printable
from capsserve.errors import BackendError, CapsserveError, UsageError, needs_module
from capsserve.images.decode import Picture
from capsserve.images.notices import hide_pillows_size_warning
from capsserve.images.settings import Preparation
from capsserve.prediction import Prediction
from capsserve.reading.calibration import Calibration, LineOdds, Odds
from capsserve.reading.context import Context
from capsserve.reading.options import ReadOptions, parse_digits, parse_pages
from capsserve.reading.pipeline import read_files
from capsserve.reading.sources import pages_of
from capsserve.reading.steps import complete
from capsserve.reading.template import read_template
from capsserve.reading.traits import Traits
from capsserve.tensors import Floats, Outputs

from .build_engine import BUNDLE, BuildError, Network, networks
from .engine import Engine

_EXIT_FAILED, _EXIT_USAGE, _EXIT_SOME_INPUTS_FAILED = 1, 2, 3

_Run = Callable[[Floats], list[Floats]]  # From images to scores and poses.


class Reader:
    """Loads the networks once. Without a `backend` it takes TensorRT if the engines are built."""

    def __init__(self, backend: str | None = None, engine: Path | None = None) -> None:
        self._traits = _read_traits()
        self._networks = networks(engine)
        self.backend = backend or ("tensorrt" if engine or (BUNDLE / "model.plan").exists() else "onnxruntime")
        opener = _on_tensorrt if self.backend == "tensorrt" else _on_onnxruntime
        self._runs = {role: opener(network) for role, network in self._networks.items()}

    def predict(
        self,
        pictures: Iterable[Picture],
        digits: str | int = "auto",
        template: str | os.PathLike[str] | None = None,
        min_confidence: float | None = None,
        pages: str = "auto",
    ) -> list[Prediction]:
        """Takes paths, bytes, PIL images or arrays. One that cannot be read gets an `error`."""
        if isinstance(pictures, str | bytes):
            raise UsageError("give a list of pictures")
        regions = read_template(template) if template else None
        options = ReadOptions(
            parse_digits(digits), min_confidence=min_confidence, template=regions, pages=parse_pages(pages)
        )
        options.check(self._traits)
        files = (pages_of(picture, options) for picture in pictures)
        steps = read_files(files, Context(self._traits, options, self._find))
        return complete(steps, lambda request: self._run(*request))

    def _find(self, tiles: Floats) -> tuple[Floats, Floats]:
        outputs = self._run("finder", tiles)
        return outputs["scores"], outputs["poses"]

    def _run(self, role: str, images: Floats) -> Outputs:
        size = self._networks[role].graph["gpu_chunk" if self.backend == "tensorrt" else "chunk"]
        pieces = [self._runs[role](images[start : start + size]) for start in range(0, len(images), size)]
        scores, poses = map(np.concatenate, zip(*pieces, strict=True))
        return {"scores": scores, "poses": poses}


def _on_tensorrt(network: Network) -> _Run:
    if not network.engine.exists():
        raise BackendError(f"{network.engine} is missing: run build_engine.py, or use --backend onnxruntime")
    return Engine(network.engine, (network.graph["gpu_chunk"], *network.input_size)).run


def _on_onnxruntime(network: Network) -> _Run:
    with needs_module("pip install onnxruntime, or run build_engine.py to use TensorRT"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # A GPU's int8 weights use all 8 bits, which overflow the integer kernels of some processors.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(network.checked_graph(), options, providers=["CPUExecutionProvider"])
    return lambda images: session.run(["scores", "poses"], {"image": images})


def _read_traits() -> Traits:
    manifest = json.loads((BUNDLE / "model.json").read_text(encoding="utf-8"))
    plain = json.loads((BUNDLE / "reader.json").read_text(encoding="utf-8"))["traits"]
    fitted = manifest["calibration"]
    for case in ("auto", "given"):
        fitted[case] = {int(count): Odds(**odds) for count, odds in fitted[case].items()}
    fitted["line"] = fitted["line"] and LineOdds(**fitted["line"])
    traits: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in plain.items()}
    return cast(
        Traits,
        SimpleNamespace(
            **traits, preparation=Preparation(**manifest["preparation"]), calibration=Calibration(**fitted)
        ),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", metavar="PICTURE", nargs="+")
    parser.add_argument("--digits", default="auto", help="auto, 1, 2, row or number")
    parser.add_argument("--template", help="a JSON file of named regions")
    parser.add_argument("--pages", default="auto", help="of a PDF or a TIFF: first reads only that page")
    parser.add_argument("--min-confidence", type=float, help="warn of answers below this")
    parser.add_argument("--backend", choices=["tensorrt", "onnxruntime"], help="default: tensorrt, once it is built")
    parser.add_argument("--engine", type=Path, help="what build_engine.py was given as --out")
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")
    given = parser.parse_args()
    hide_pillows_size_warning()
    try:
        reader = Reader(given.backend, given.engine)
        predictions = reader.predict(given.pictures, given.digits, given.template, given.min_confidence, given.pages)
    except (CapsserveError, BuildError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return _EXIT_USAGE if isinstance(error, UsageError) else _EXIT_FAILED
    return 0 if print_predictions(predictions, given.json) else _EXIT_SOME_INPUTS_FAILED


if __name__ == "__main__":
    sys.exit(main())
