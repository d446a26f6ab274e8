"""The fixed MultiMNIST test set: two digits of different classes, shifted, added and clipped."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .datasets import DataError

SHIFT = 4
_SEED = 2017


class Pairs(NamedTuple):
    images: NDArray[np.uint8]  # [N, H + 8, W + 8]
    labels: NDArray[np.int64]  # [N, 2]


def make_pairs(
    images: NDArray[np.uint8], labels: NDArray[np.int64], count: int, as_ink: bool = False, alike: bool = False
) -> Pairs:
    """Each of the [N, H, W] images in turn with a partner of another class. A longer set begins with a shorter one.

    `as_ink` overlays them by their maximum, since real ink does not add. `alike` takes partners of the same class.
    """
    class_sizes = np.bincount(labels)
    if np.count_nonzero(class_sizes) < 2:
        raise DataError("pairs need images of at least two classes")
    # RandomState's stream is frozen, unlike Generator's, so every NumPy release makes the same set.
    draws = np.random.RandomState(_SEED).random_sample((count, 5))
    first = np.arange(count) % len(images)
    own_size, own_end = class_sizes[labels[first]], class_sizes.cumsum()[labels[first]]
    # In class order, the other classes run from the end of this one round to its start.
    steps = (draws[:, 0] * (len(images) - own_size)).astype(np.int64)
    if alike:
        steps = -1 - (draws[:, 0] * own_size).astype(np.int64)
    second = np.argsort(labels, kind="stable")[(own_end + steps) % len(images)]
    picks = np.stack([first, second], axis=1)
    corners = (draws[:, 1:] * (2 * SHIFT + 1)).astype(np.int64).reshape(count, 2, 2)

    height, width = images.shape[1:]
    layers = np.zeros((count, 2, height + 2 * SHIFT, width + 2 * SHIFT), np.uint8)
    for top, left in np.ndindex(2 * SHIFT + 1, 2 * SHIFT + 1):
        here = (corners == (top, left)).all(axis=2)
        layers[here, top : top + height, left : left + width] = images[picks[here]]
    added = layers[:, 0] + np.minimum(layers[:, 1], 255 - layers[:, 0])
    return Pairs(layers.max(axis=1) if as_ink else added, labels[picks])
