"""Turn a picture into this bundle's input tensor, as capsserve does. Without this step, photos are misread.

It needs what read.py needs.
"""

import argparse
import functools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CapsserveError
from ..images.decode import Picture
from ..images.settings import Preparation
from ..images.symbol_inputs import SymbolInput, symbol_input
from ..reading.alphabet import DIGITS
from ..tensors import Floats
from .build_engine import BUNDLE, BuildError
from .runtimes import Runtime

# Versions of OpenCV and libjpeg round differently, which moves the edges of strokes a little.
_MAX_MEAN_DIFFERENCE = 0.01


def preprocess(picture: Picture) -> SymbolInput:
    """Takes a path, bytes, a PIL image or an array. `inputs` is float32 [1, C, H, W], unless `error` is set."""
    size, preparation = tuple(_manifest()["architecture"]["input_size"]), Preparation(**_manifest()["preparation"])
    has_own_classes = not set(_manifest()["labels"]) <= set(DIGITS)  # The finder would pass over a dash.
    return symbol_input(picture, size, preparation, _find_writing, any_mark=has_own_classes)


def _find_writing(tiles: Floats) -> tuple[Floats, Floats]:
    return _runtime().find_writing(tiles)


@functools.cache
def _runtime() -> Runtime:
    return Runtime(role="finder")


@functools.cache
def _manifest() -> Any:
    return json.loads((BUNDLE / "model.json").read_text(encoding="utf-8"))


def check() -> None:
    vectors = BUNDLE / "vectors"
    for picture, tensor in json.loads((vectors / "vectors.json").read_text())["pictures"].items():
        difference = np.abs(_read(vectors / picture).inputs.ravel() - np.fromfile(vectors / tensor, "<f4")).mean()
        if not difference <= _MAX_MEAN_DIFFERENCE:
            sys.exit(f"error: {picture} differs from {tensor} by {difference:.2g}: upgrade Pillow and OpenCV")
        print(f"{picture} is within {difference:.1g} of {tensor}")


def _read(path: Path) -> SymbolInput:
    prepared = preprocess(path)
    if prepared.error:
        sys.exit(f"error: {prepared.error.message}")
    for warning in prepared.warnings:
        print(f"warning: {warning.message}", file=sys.stderr)
    return prepared


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, nargs="?")
    parser.add_argument("out", type=Path, nargs="?", help="gets little-endian float32, for trtexec --loadInputs")
    parser.add_argument("--check", action="store_true", help="run the test vectors")
    arguments = parser.parse_args()
    try:
        if arguments.check:
            check()
        elif arguments.out:
            _read(arguments.picture).inputs.astype("<f4").tofile(arguments.out)
        else:
            parser.error("give a picture and an output file, or --check")
    except (CapsserveError, BuildError, OSError) as error:
        sys.exit(f"error: {error}")
