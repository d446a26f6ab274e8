"""Labelled images in memory, and the IDX files that MNIST and Fashion-MNIST come in."""

import gzip
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from capsserve.errors import CapsserveError
from capsserve.tensors import Floats

Split = Literal["train", "test"]

DIGITS = tuple("0123456789")
CLOTHES = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")

# The two sets have the same file names, so they are told apart by the first labels of each split.
_TITLES = {"5041921314": "MNIST", "7210414959": "MNIST", "9003027255": "Fashion-MNIST", "9211614657": "Fashion-MNIST"}
_PREFIXES = {"train": "train", "test": "t10k"}
_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"
# Where each data set may lie under --data: by its own name, in torchvision's layout, or directly.
_SUBFOLDERS = {
    "mnist": ("mnist", "MNIST", "MNIST/raw", "data/mnist", "raw", "."),
    "fashion-mnist": ("fashion-mnist", "FashionMNIST", "FashionMNIST/raw", "data/fashion-mnist", "raw", "."),
}


class DataError(CapsserveError):
    """A data set is missing, damaged or does not suit the model."""


@dataclass(frozen=True)
class Labelled:
    title: str
    images: NDArray[Any]  # [N, C, H, W]: uint8, or float32 in 0..1.
    labels: NDArray[np.int64]  # [N] indices into `names`.
    names: tuple[str, ...]
    sources: tuple[str, ...] = ()  # Each picture's file, relative to the data folder.
    skipped: tuple[str, ...] = ()  # Why each unreadable picture was left out.
    files_checksum: str | None = None  # Of the pictures' files. Their prepared pixels change with the finder.
    instances: NDArray[np.int64] | None = None  # Which of its class's objects each image shows.
    croppable: bool = False  # The object is in the middle, and a model with a smaller input is shown a crop.


def as_floats(images: NDArray[Any]) -> Floats:
    return images / np.float32(255) if images.dtype == np.uint8 else images


def central_crop(images: NDArray[Any], size: Sequence[int]) -> NDArray[Any]:
    """[N, C, H, W] images cut to at most this height and width."""
    top, left = (max(0, side - kept) // 2 for side, kept in zip(images.shape[2:], size, strict=True))
    return images[:, :, top : top + size[0], left : left + size[1]]


def index_names(names: Sequence[str]) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Each name's index among the distinct names, which are sorted with numbers first and in their own order."""
    distinct = sorted(set(names), key=lambda name: (int(name) if name.isdecimal() else math.inf, name))
    indices = {name: index for index, name in enumerate(distinct)}
    return np.array([indices[name] for name in names], np.int64), tuple(distinct)


def read_labelled_idx(folder: Path, split: Split, dataset: str) -> Labelled:
    images, labels = read_idx_set(folder, split)
    title = _TITLES.get("".join(map(str, labels[:10])))
    clothes = title == "Fashion-MNIST" if title else dataset == "fashion-mnist" and labels.max() < len(CLOTHES)
    names = CLOTHES if clothes else tuple(map(str, range(labels.max() + 1)))
    return Labelled(title or folder.resolve().name, images[:, None], labels, names)


def find_idx_folder(folder: Path, dataset: str = "mnist") -> Path | None:
    candidates = (folder / name for name in _SUBFOLDERS[dataset])
    return next((path for path in candidates if has_split(path, "train") or has_split(path, "test")), None)


def has_split(folder: Path, split: Split) -> bool:
    return _find_file(folder, split, "images", 3) is not None


def read_idx_set(folder: Path, split: Split) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Images [N, H, W] and labels [N] from IDX files, zipped or not, in `folder` or in its MNIST subfolder."""
    folder = folder if has_split(folder, split) else find_idx_folder(folder) or folder
    images, labels = _read_idx(folder, split, "images", 3), _read_idx(folder, split, "labels", 1)
    if len(images) != len(labels) or not images.size:
        raise DataError(f"{folder} has {len(images):,} {split} images and {len(labels):,} labels: copy it again")
    return images, labels.astype(np.int64)


def _find_file(folder: Path, split: Split, kind: str, rank: int) -> Path | None:
    names = (f"{_PREFIXES[split]}-{kind}{mark}idx{rank}-ubyte{suffix}" for mark in "-." for suffix in ("", ".gz"))
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _read_idx(folder: Path, split: Split, kind: str, rank: int) -> NDArray[np.uint8]:
    path = _find_file(folder, split, kind, rank)
    if path is None:
        raise DataError(f"{folder} has no {_PREFIXES[split]}-{kind}-idx{rank}-ubyte(.gz): give the folder that does")
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(_GZIP) else content
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} is damaged ({error}): copy it again") from error
    header = 4 + 4 * rank
    if len(content) < header or content[:4] != _UNSIGNED_BYTES + bytes([rank]):
        raise DataError(f"{path} is not an IDX file of 8-bit {kind}: copy it again")
    shape = np.frombuffer(content, ">u4", rank, offset=4).tolist()
    if len(content) - header != math.prod(shape):
        raise DataError(f"{path} is damaged (its length does not match its header): copy it again")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape).copy()
