"""Write data sets as their publishers do."""

import gzip
from itertools import product

import numpy as np
from scipy.io import savemat

from capsserve.evaluation.smallnorb import STEMS


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


def write_affnist(path, images, labels):
    """A struct with one column for each image, whose pixels run row by row."""
    savemat(path, {"affNISTdata": {"image": images.reshape(len(images), -1).T, "label_int": labels[None]}})
    return path


def write_smallnorb(folder, zipped=False):
    """The six files, with 2 toys of each class from 3 elevations and 3 azimuths. A class is a bar's place and depth."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for split, instances in {"train": (4, 7), "test": (0, 1)}.items():
        rows = np.array(list(product(range(5), instances, (0, 4, 8), (0, 18, 34), [0])), "<i4")
        pairs = random.integers(100, 120, (len(rows), 2, 96, 96), np.uint8)
        for pair, label in zip(pairs, rows[:, 0], strict=True):
            pair[0, 24 + 10 * label :][:6], pair[1, :, 24 + 10 * label :][:, :6] = 20, 220
        for kind, array in {"dat": pairs, "cat": rows[:, 0], "info": rows[:, 1:]}.items():
            magic = 0x1E3D4C55 if kind == "dat" else 0x1E3D4C54
            content = (
                np.array([magic, array.ndim, *array.shape, *[1] * (3 - array.ndim)], "<i4").tobytes() + array.tobytes()
            )
            name = f"{STEMS[split]}-{kind}.mat{'.gz' * zipped}"
            (folder / name).write_bytes(gzip.compress(content, 1) if zipped else content)
    return folder
