"""Time whole pictures, and how much of that is the networks, which is all that a GPU can take."""

import io
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from capsserve.cli.terminal import table
from capsserve.errors import UsageError
from capsserve.evaluation.mnist_sample import digit_sheet
from capsserve.images.decode import Picture
from capsserve.model import Model
from capsserve.reading.options import ReadOptions
from capsserve.reading.pipeline import read_files
from capsserve.reading.sources import pages_of
from capsserve.reading.steps import NetworkCall, complete
from capsserve.tensors import Floats, Outputs

_MOST_FILES = 200
_CELL = 64, 160  # Of a composed page, in pixels.


@dataclass(frozen=True)
class PictureTiming:
    model: str
    backend: str
    device: str
    precision: str
    pictures: str
    ms: float  # For one, decoding included.
    network_share: float


def composed_pictures() -> dict[str, Sequence[Picture]]:
    return {
        "a digit": [_written(1, 1, 1)],
        "a number": [_written(1, 1, 4)],
        "a table of 120 numbers": [_written(20, 6, 3)],
    }


def pictures_in(path: Path) -> Sequence[Picture]:
    """Evenly spaced among a folder's files."""
    files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    return files[:: len(files) // _MOST_FILES + 1]


def time_pictures(model: Model, kinds: Mapping[str, Sequence[Picture]], seconds: float) -> list[PictureTiming]:
    rows, backend = [], model.backend
    for name, given in kinds.items():
        if not (pictures := [each for each in given if not model.read([each], ReadOptions())[0].error]):
            raise UsageError(f"--pictures {name} holds no picture that can be read")
        in_networks, count, start = 0.0, 0, time.perf_counter()
        while not count or time.perf_counter() - start < seconds:
            in_networks += sum(_network_seconds(model, picture) for picture in pictures)
            count += len(pictures)
        total = time.perf_counter() - start
        where = model.manifest.name, backend.name, backend.device, backend.precision
        rows.append(PictureTiming(*where, name, 1000 * total / count, in_networks / total))
    return rows


def render_pictures(rows: Sequence[PictureTiming]) -> str:
    def last(row: PictureTiming) -> str:
        """On a GPU, the cores that keep it busy. On a CPU, the most that a GPU could gain."""
        share = row.network_share
        return f"{1 / (1 - share):.1f}x" if row.device == "cpu" else f"{1 / max(share, 1e-3):.0f}"

    ending = "most that a GPU gains" if rows[0].device == "cpu" else "cores that keep the GPU busy"
    cells = [[row.model, row.pictures, f"{row.ms:.1f}", f"{row.network_share:.0%}", last(row)] for row in rows]
    return table(["model", "whole pictures", "ms each", "in the networks", ending], cells)


def _network_seconds(model: Model, picture: Picture) -> float:
    spent, options = 0.0, ReadOptions()
    context = model.context(options)

    def find(tiles: Floats) -> tuple[Floats, Floats]:
        nonlocal spent
        start, seen = time.perf_counter(), context.finder(tiles)
        spent += time.perf_counter() - start
        return seen

    def run(request: NetworkCall) -> Outputs:
        nonlocal spent
        start, outputs = time.perf_counter(), model.network(request.network).run_for_reading(request.images)
        spent += time.perf_counter() - start
        return outputs

    complete(read_files([pages_of(picture, options)], replace(context, finder=find)), run)
    return spent


def _written(rows: int, columns: int, digits: int) -> bytes:
    """A JPEG of the packaged MNIST digits, ruled if it has several cells."""
    glyphs, (height, width) = iter(digit_sheet()), _CELL
    ink = np.zeros((rows * height, columns * width), np.uint8)
    for row, column in np.ndindex(rows, columns):
        number = cv2.resize(np.hstack([next(glyphs)[:, 4:24] for _ in range(digits)]), None, fx=1.6, fy=1.6)
        top, left = row * height + (height - len(number)) // 2, column * width + (width - number.shape[1]) // 2
        ink[top : top + len(number), left : left + number.shape[1]] = number
    if rows > 1:
        ink[::height], ink[-1], ink[:, ::width], ink[:, -1] = 160, 160, 160, 160
    Image.fromarray((240 - 0.8 * np.pad(ink, 24)).astype(np.uint8)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()
