"""Affine-transformed digits on 40x40: the real affNIST files, or a set generated in their likeness."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from capsserve.errors import needs_extra

from .datasets import DIGITS, DataError, Labelled

SIDE = 40

_SEED = 2013
_DEGREES, _SHEAR, _SCALE = 20, 0.2, 0.2


def read_affnist(path: Path) -> Labelled:
    """One .mat file, such as test.mat, or a folder of them, such as test_batches."""
    with needs_extra("train", "reading affNIST"):
        from scipy.io import loadmat

    files = sorted(path.glob("*.mat")) if path.is_dir() else [path]
    if not files or not files[0].exists():
        raise DataError(f"{path} holds no affNIST data: give test.mat or the folder test_batches")
    images, labels = [], []
    for file in files:
        try:
            fields = loadmat(file, simplify_cells=True)["affNISTdata"]
            labels.append(np.asarray(fields["label_int"], np.int64).ravel())
            images.append(np.asarray(fields["image"], np.uint8).T.reshape(len(labels[-1]), 1, SIDE, SIDE))
        except Exception as error:  # SciPy raises nearly any type on a damaged file.
            raise DataError(f"{file} is not an affNIST file ({error!r}): give test.mat or test_batches") from error
    return Labelled("affNIST", np.concatenate(images), np.concatenate(labels), DIGITS)


def make_shifted(images: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each [N, H, W] image anywhere in the frame, and otherwise unchanged: what the paper trains on."""
    count, height, width = images.shape
    corners = np.random.RandomState(_SEED).randint([SIDE - height + 1, SIDE - width + 1], size=(count, 2))
    made = np.zeros((count, SIDE, SIDE), np.uint8)
    for canvas, image, (top, left) in zip(made, images, corners, strict=True):
        canvas[top : top + height, left : left + width] = image
    return made


def make_affine(images: NDArray[np.uint8], count: int) -> NDArray[np.uint8]:
    """Each of the [N, H, W] images in turn, rotated, sheared and scaled, anywhere that its ink fits in the frame."""
    draws = np.random.RandomState(_SEED).uniform(-1, 1, (count, 6))
    made = np.empty((count, SIDE, SIDE), np.uint8)
    for index, (turn, shear, scale_x, scale_y, *place) in enumerate(draws):
        image = images[index % len(images)]
        cos, sin = np.cos(np.radians(_DEGREES * turn)), np.sin(np.radians(_DEGREES * turn))
        linear = np.diag([1 + _SCALE * scale_x, 1 + _SCALE * scale_y])
        linear = linear @ [[1, _SHEAR * shear], [0, 1]] @ [[cos, -sin], [sin, cos]]
        ink = np.argwhere(image >= image.max() / 8)[:, ::-1] @ linear.T
        lowest, highest = -ink.min(axis=0), SIDE - 1 - ink.max(axis=0)
        offset = lowest + (highest - lowest) * (np.array(place) + 1) / 2
        made[index] = cv2.warpAffine(image, np.column_stack([linear, offset]), (SIDE, SIDE))
    return made
