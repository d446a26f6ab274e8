"""smallNORB (LeCun, Huang and Bottou, 2004): stereo photographs of 50 toys, in its own files or in npz parts."""

import gzip
import math
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from .arrays import read_npz
from .datasets import DataError, Labelled, Split

Viewpoints = Literal["azimuth", "elevation"]

TITLE = "smallNORB"
TOYS = ("animal", "human", "airplane", "truck", "car")
STEMS = {"train": "smallnorb-5x46789x9x18x6x2x96x96-training", "test": "smallnorb-5x01235x9x18x6x2x96x96-testing"}

_SIDE = 48  # The papers halve the photographs.
_ELEMENT_TYPES = {0x1E3D4C55: "u1", 0x1E3D4C54: "<i4"}  # By a file's first four bytes.
_INFO_COLUMNS = {"instance": 0, "elevation": 1, "azimuth": 2}
# The third of the viewpoints that Hinton, Sabour and Frosst (2018) train on: 300 to 40 degrees, and 30 to 40.
_FAMILIAR = {"azimuth": (30, 32, 34, 0, 2, 4), "elevation": (0, 1, 2)}


def smallnorb_in(folder: Path) -> Path:
    """The folder itself, or its subfolder for the data set."""
    candidates = (folder / name for name in ("smallnorb", "data/smallnorb", "."))
    found = next((path for path in candidates if _has_originals(path) or any(path.glob("t*_0.npz"))), None)
    if found is None:
        raise DataError(f"{folder} holds no smallNORB: give its six .mat files, or train_0.npz and test_0.npz")
    return found


def read_smallnorb(folder: Path, split: Split) -> Labelled:
    """Stereo pairs at 48x48, with the instance of the toy in each."""
    if not _has_originals(folder):
        return _read_parts(folder, split)
    pairs, labels, info = (_read_matrix(folder, split, kind) for kind in ("dat", "cat", "info"))
    if pairs.ndim != 4 or labels.shape != pairs.shape[:1] or info.shape != (len(pairs), 4):
        raise DataError(f"the {split} files of smallNORB in {folder} do not belong together: copy them again")
    planes = pairs.reshape(-1, *pairs.shape[2:])
    halved = np.array([cv2.resize(plane, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for plane in planes])
    images = halved.reshape(len(pairs), -1, _SIDE, _SIDE)
    return _labelled(TITLE, images, labels, info[:, _INFO_COLUMNS["instance"]], folder)


def by_viewpoint(folder: Path, split: Split, viewpoints: Viewpoints) -> tuple[Labelled, Labelled]:
    """A split's familiar viewpoints, which are trained on, and its novel ones."""
    if not _has_originals(folder):
        raise DataError(f"the copy of smallNORB in {folder} has no viewpoints: give the original .mat files")
    data = read_smallnorb(folder, split)
    familiar = np.isin(_read_matrix(folder, split, "info")[:, _INFO_COLUMNS[viewpoints]], _FAMILIAR[viewpoints])

    def part(kind: str, chosen: NDArray[np.bool_]) -> Labelled:
        assert data.instances is not None
        title = f"{TITLE}, {kind} {viewpoints}s"
        return replace(
            data, title=title, images=data.images[chosen], labels=data.labels[chosen], instances=data.instances[chosen]
        )

    return part("familiar", familiar), part("novel", ~familiar)


def _has_originals(folder: Path) -> bool:
    return any(folder.glob("smallnorb-*-dat.mat*"))


def _read_parts(folder: Path, split: Split) -> Labelled:
    files = sorted(folder.glob(f"{split}_[0-9]*.npz"))
    if not files:
        raise DataError(f"{folder} has no {split}_0.npz: give the folder that holds both splits of smallNORB")
    images, labels, instances = [], [], []
    for file in files:
        part = read_npz(file, None, TITLE)
        with np.load(file) as arrays:
            if part is None or "instance" not in arrays.files:
                raise DataError(f"{file} has no `instance`, by which toys are kept apart for validation: add it")
            images.append(part.images)
            labels.append(arrays["labels"])
            instances.append(arrays["instance"])
    return _labelled(
        f"{TITLE} (npz copy)", np.concatenate(images), np.concatenate(labels), np.concatenate(instances), folder
    )


def _labelled(
    title: str, images: NDArray[Any], labels: NDArray[Any], instances: NDArray[Any], folder: Path
) -> Labelled:
    if not np.isin(labels, range(len(TOYS))).all():
        raise DataError(f"{folder} has labels other than smallNORB's 0 to {len(TOYS) - 1}: copy it again")
    return Labelled(title, images, labels.astype(np.int64), TOYS, instances=instances.astype(np.int64), croppable=True)


def _read_matrix(folder: Path, split: Split, kind: str) -> NDArray[Any]:
    """Despite their suffix these are not MATLAB's files: a type, a rank, at least three sizes, and the elements."""
    name = f"{STEMS[split]}-{kind}.mat"
    path = next(filter(Path.is_file, (folder / name, folder / f"{name}.gz")), None)
    if path is None:
        raise DataError(f"{folder} has no {name}(.gz): give the folder that holds all six files of smallNORB")
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        element, rank = np.frombuffer(content, "<i4", 2).tolist()
        shape = np.frombuffer(content, "<i4", rank, offset=8).tolist()
        elements = np.frombuffer(content, _ELEMENT_TYPES[element], math.prod(shape), offset=8 + 4 * max(rank, 3))
        return elements.reshape(shape)
    except (gzip.BadGzipFile, EOFError, zlib.error, KeyError, ValueError, OverflowError) as error:
        raise DataError(f"{path} is damaged, or is no smallNORB file: copy it again") from error
