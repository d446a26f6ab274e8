"""Read numbers, pages and forms with this bundle, as capsserve does.

It needs Python 3.10, NumPy, Pillow and OpenCV, and either TensorRT, after build_engine.py, or ONNX Runtime.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from ..cli.answers import print_predictions
from ..cli.terminal import printable
from ..errors import CapsserveError, UsageError
from ..images.decode import Picture
from ..images.notices import hide_pillows_size_warning
from ..images.settings import Preparation
from ..prediction import Prediction
from ..reading.calibration import Calibration, Counting, LineOdds, Odds
from ..reading.context import Context
from ..reading.model_facts import ModelFacts
from ..reading.options import ReadOptions, parse_digits, parse_pages
from ..reading.pipeline import read_files
from ..reading.sources import pages_of
from ..reading.steps import complete
from ..reading.template import read_template
from .build_engine import BUNDLE, BuildError
from .runtimes import Runtime

_EXIT_FAILED, _EXIT_USAGE, _EXIT_SOME_INPUTS_FAILED = 1, 2, 3


class Reader:
    """Loads the networks once. Without a `backend` it takes TensorRT if the engines are built."""

    def __init__(self, backend: str | None = None, engine: Path | None = None) -> None:
        self._facts = _read_facts()
        self._runtime = Runtime(backend, engine)
        self.backend = self._runtime.backend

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
        options.check(self._facts)
        files = (pages_of(picture, options) for picture in pictures)
        steps = read_files(files, Context(self._facts, options, self._runtime.find_writing))
        return complete(steps, lambda request: self._runtime.run(*request))


def _read_facts() -> ModelFacts:
    manifest = json.loads((BUNDLE / "model.json").read_text(encoding="utf-8"))
    plain = json.loads((BUNDLE / "reader.json").read_text(encoding="utf-8"))["facts"]
    fitted = manifest["calibration"]
    for case in ("auto", "given"):
        fitted[case] = {int(count): Odds(**odds) for count, odds in fitted[case].items()}
    fitted["line"] = fitted["line"] and LineOdds(**fitted["line"])
    fitted["counting"] = fitted["counting"] and Counting(**fitted["counting"])
    facts: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in plain.items()}
    return cast(
        ModelFacts,
        SimpleNamespace(**facts, preparation=Preparation(**manifest["preparation"]), calibration=Calibration(**fitted)),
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
