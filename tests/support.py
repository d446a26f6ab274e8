"""Helpers that tests in several folders share."""

import gzip
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "samples"
EXAM = SAMPLES / "exam"
DATA = ROOT / "tests" / "data"
MNIST_SAMPLE = DATA / "mnist"


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "capsserve", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def run_benchmark(name, *arguments):
    """Its standard output."""
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_one_line_error(result, code, *words):
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr
    line = result.stderr.strip().splitlines()[-1]
    assert line.startswith("error: ")
    for word in words:
        assert word in line


def require_program(name):
    """A missing system program skips a test, except in CI, where it fails it."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def fashion_mnist():
    """The folder of Debian's package. Without it a test skips, except in CI."""
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("dataset-fashion-mnist is not installed")
    return folder


def encode(pixels, image_format="PNG", **options):
    buffer = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(buffer, image_format, **options)
    return buffer.getvalue()


def sample_digits():
    """500 MNIST test digits: uint8 [500, 28, 28] and their labels."""
    images = gzip.decompress((MNIST_SAMPLE / "t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((MNIST_SAMPLE / "t10k-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(labels, np.uint8, offset=8)
