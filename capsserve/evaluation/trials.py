"""Test sets made ready for one model: single images, overlapping pairs and affine-transformed digits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsserve.bundle.manifest import Manifest

from . import affine, pairs
from .datasets import DataError, Labelled, central_crop


@dataclass(frozen=True)
class Trial:
    title: str
    images: NDArray[Any]  # [N, C, H, W], no larger than the model's input.
    truth: NDArray[np.int64]  # [N, 1 or 2], as the model numbers its classes.
    originals: int  # How many different images these were made from.
    sources: tuple[str, ...] = ()


def possible_trials(data: Labelled, manifest: Manifest, count: int | None = None) -> list[Trial]:
    """Single images for a model that reads one digit; pairs for one that reads two, where there is room for them."""
    singles = [single_trial(data, manifest, count)] if 1 in manifest.digit_counts else []
    pairable = 2 in manifest.digit_counts and _can_pair(data, manifest)
    return [*singles, pair_trial(data, manifest, count)] if pairable else singles


def single_trial(data: Labelled, manifest: Manifest, count: int | None = None) -> Trial:
    # Evenly spaced, because folders and many arrays are in class order.
    total = len(data.images)
    picks = np.arange(total) if count is None or count >= total else np.arange(count) * total // count
    sources = tuple(data.sources[index] for index in picks) if data.sources else ()
    images = central_crop(data.images, manifest.input_size[1:]) if data.croppable else data.images
    trial = Trial(data.title, images[picks], _truth(data, manifest)[picks, None], len(picks), sources)
    return _fitting(trial, manifest)


def pair_trial(data: Labelled, manifest: Manifest, count: int | None = None) -> Trial:
    made = pairs.make_pairs(_grey_bytes(data), _truth(data, manifest), count or len(data.images))
    title = "MultiMNIST" if data.title == "MNIST" else f"{data.title} pairs"
    trial = Trial(f"{title} (shift {pairs.SHIFT})", made.images[:, None], made.labels, len(data.images))
    return _fitting(trial, manifest)


def shifted_trial(data: Labelled, manifest: Manifest) -> Trial:
    images = affine.make_shifted(_grey_bytes(data))[:, None]
    return _fitting(Trial(f"shifted {data.title}", images, _truth(data, manifest)[:, None], len(images)), manifest)


def affine_trial(data: Labelled, manifest: Manifest, count: int | None = None) -> Trial:
    count = count or len(data.images)
    images = affine.make_affine(_grey_bytes(data), count)[:, None]
    truth = np.resize(_truth(data, manifest), count)[:, None]
    title = "affNIST-like" if data.title == "MNIST" else f"{data.title}, affNIST-like"
    return _fitting(Trial(title, images, truth, len(data.images)), manifest)


def _can_pair(data: Labelled, manifest: Manifest) -> bool:
    room = np.subtract(manifest.input_size[1:], data.images.shape[2:]).min()
    return bool(room >= 2 * pairs.SHIFT and data.images.shape[1] == 1 and len(np.unique(data.labels)) > 1)


def _grey_bytes(data: Labelled) -> NDArray[np.uint8]:
    if data.images.shape[1] != 1:
        raise DataError(f"{data.title} has {data.images.shape[1]} channels: pairs and affine sets need grey images")
    images = data.images[:, 0]
    return images if images.dtype == np.uint8 else np.rint(images * 255).astype(np.uint8)


def _truth(data: Labelled, manifest: Manifest) -> NDArray[np.int64]:
    """Classes are matched by name, so a folder may hold only some of the model's."""
    indices = {name: index for index, name in enumerate(manifest.labels)}
    truth = np.array([indices.get(name, -1) for name in data.names], np.int64)[data.labels]
    if (truth < 0).any():
        known = ", ".join(manifest.labels[:12]) + (", ..." if len(manifest.labels) > 12 else "")
        name = data.names[data.labels[truth.argmin()]]
        raise DataError(f"{data.title} has the class {name!r}, which model {manifest.name} lacks: it knows {known}")
    return truth


def _fitting(trial: Trial, manifest: Manifest) -> Trial:
    size = trial.images.shape[1:]
    if size[0] != manifest.input_size[0] or np.greater(size, manifest.input_size).any():
        raise DataError(
            f"{trial.title} has images of {list(size)} (channels, height, width), which do not fit model "
            f"{manifest.name}'s {list(manifest.input_size)}: arrays are padded but never rescaled"
        )
    return replace(trial, originals=min(trial.originals, len(trial.images)))
