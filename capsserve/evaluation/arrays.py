"""Read labelled images from an npz file."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .datasets import DataError, Labelled, Split, index_names

# Ours, then the spellings of Keras and MedMNIST.
_SPLIT_KEYS = (("{}_images", "{}_labels"), ("x_{}", "y_{}"), ("X_{}", "y_{}"))
_PLAIN_KEYS = (("images", "labels"), ("x", "y"), ("X", "y"))


def read_npz(path: Path, split: Split | None, title: str) -> Labelled | None:
    """The arrays named for `split`, or None if there are none. With no split, those named for none."""
    candidates = [(x.format(split), y.format(split)) for x, y in _SPLIT_KEYS] if split else _PLAIN_KEYS
    if not zipfile.is_zipfile(path):
        raise DataError(f"{path} is not an npz file: give one, or a folder of IDX files or of class subfolders")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            keys = next((pair for pair in candidates if set(pair) <= set(arrays.files)), None)
            if keys is None and split:
                return None
            if keys is None:
                found = ", ".join(arrays.files[:8]) or "nothing"
                raise DataError(f"{path} holds {found}: save the arrays as `images` and `labels`")
            images, labels = (np.asarray(arrays[key]) for key in keys)
            names = np.asarray(arrays["names"]) if "names" in arrays.files else None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged or holds Python objects ({error}): save plain arrays") from error
    images = _scaled(_channels_first(images, path), path)
    if labels.shape not in ((len(images),), (len(images), 1)):
        raise DataError(f"{path} has labels of shape {list(labels.shape)}: give one for each of {len(images):,} images")
    return Labelled(title, images, *_indexed(labels.ravel(), names, path))


def _channels_first(images: NDArray[Any], path: Path) -> NDArray[Any]:
    if images.ndim not in (3, 4) or not images.size:
        raise DataError(f"{path} has images of shape {list(images.shape)}: give [N,H,W], [N,C,H,W] or [N,H,W,C]")
    if images.ndim == 3:
        return images[:, None]
    # Two equal neighbours are the sides of a square; failing that, the shorter end is the channels.
    _, first, middle, last = images.shape
    channels_last = first == middle != last or (middle != last and last < first)
    return images.transpose(0, 3, 1, 2) if channels_last else images


def _scaled(images: NDArray[Any], path: Path) -> NDArray[Any]:
    if images.dtype.kind not in "biuf":
        raise DataError(f"{path} has images of type {images.dtype}: give numbers in 0..1 or 0..255")
    lowest, highest = float(images.min()), float(images.max())
    if not 0 <= lowest <= highest <= 255:
        raise DataError(f"{path} has pixel values from {lowest:g} to {highest:g}: scale them to 0..1 or 0..255")
    if images.dtype.kind != "f" and highest > 1:
        return np.ascontiguousarray(images, np.uint8)
    # Resampling can overshoot 1 a little, which does not make an image 8-bit.
    return (np.ascontiguousarray(images, np.float32) / np.float32(255 if highest > 2 else 1)).clip(max=1)


def _indexed(labels: NDArray[Any], names: NDArray[Any] | None, path: Path) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    if labels.dtype.kind in "US":
        return index_names(_texts(labels))
    if labels.dtype.kind not in "biuf" or not np.isfinite(labels).all() or (labels % 1).any():
        raise DataError(f"{path} has labels that are neither whole numbers nor text")
    indices = labels.astype(np.int64)
    if names is None:
        return index_names(_texts(indices))
    if indices.min() < 0 or indices.max() >= names.size or len(set(_texts(names))) < names.size:
        raise DataError(f"{path} needs a different entry in `names` for each label from 0 to {indices.max()}")
    return indices, tuple(_texts(names))


def _texts(array: NDArray[Any]) -> list[str]:
    return [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in array.ravel().tolist()]
