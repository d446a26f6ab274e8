"""Examples that are too slow to make for every batch, so they are made once, from a seed."""

import cv2
import numpy as np
import torch

from capsserve.images.planes import Array, bounds
from capsserve.images.prepare import InputSize, Prepared, prepare
from capsserve.images.render import render
from capsserve.images.settings import Preparation

from ..batches import Batch
from . import pages
from .hands import Hands

_AS_MNIST = Preparation(digit_size=20, stroke_width=1.9)
_LEAST_LIKENESS = 0.9  # Between what the normaliser found and what was written; below it the label would be wrong.


def make_glyphs(hands: Hands, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Digits laid out as in MNIST: uint8 [N, 28, 28], and their classes."""
    written = (hands.write(60, rng) for _ in range(count))
    images, labels = zip(*((render(ink, 28, 28, _AS_MNIST), digit) for ink, digit in written), strict=True)
    return np.rint(np.stack(images) * 255).astype(np.uint8), np.array(labels)


def make_pages(hands: Hands, count: int, size: InputSize, preparation: Preparation, rng: np.random.Generator) -> Batch:
    """The normaliser's output for USPS digits as they are, and for generated pages with 0, 1 or 2 digits."""
    examples = []
    for index in rng.permutation(len(hands.usps.labels))[: count // 4]:
        image = prepare(hands.usps.images[index], size, preparation).inputs[0]
        examples.append((image, np.stack([image, 0 * image]), [int(hands.usps.labels[index]), -1]))
    while len(examples) < count:
        layers, labels = _write_page(hands, rng)
        ink = layers.max(axis=0) if rng.random() < 0.7 else 1 - (1 - layers).prod(axis=0)
        camera = pages.scan if rng.random() < (0.7 if labels[1] >= 0 else 0.25) else pages.photograph
        prepared = prepare(camera(ink, rng), size, preparation)
        if prepared.blank:
            continue
        image = prepared.inputs[0]
        if labels[0] < 0:
            examples.append((image, np.stack([0 * image] * 2), labels))
        elif _is_whole(ink, prepared):
            examples.append((image, _as_seen(layers, prepared), labels))
    return Batch(*(torch.from_numpy(np.array(part)) for part in zip(*examples, strict=True)))


def _write_page(hands: Hands, rng: np.random.Generator) -> tuple[Array, list[int]]:
    """Two layers of ink on one page, and the class on each or -1."""
    height, kind = int(rng.uniform(36, 90)), rng.random()
    if kind < 0.3:
        mnist_share = float(rng.random() < 0.7)
        (first, one), (second, other) = (hands.write(height, rng, mnist_share) for _ in range(2))
        if one != other:
            return pages.lay_out(_overlap(first, second, height, rng), rng), [one, other]
    if kind < 0.84:
        ink, digit = hands.write(height, rng, mnist_share=0.15)
    elif kind < 0.96:
        ink, digit = hands.doodle(height, rng), -1
    else:
        ink, digit = pages.specks((height, height), int(rng.integers(0, 80)), rng), -1
    return pages.lay_out(np.stack([ink, 0 * ink]), rng), [digit, -1]


def _overlap(first: Array, second: Array, height: int, rng: np.random.Generator) -> Array:
    """Each is moved by up to a fifth of its height, as in MultiMNIST."""
    reach = height // 5
    side = max(*first.shape, *second.shape) + 2 * reach + 2
    layers = np.zeros((2, side, side), np.float32)
    for layer, ink in zip(layers, (first, second), strict=True):
        top, left = (side - np.array(ink.shape)) // 2 + rng.integers(-reach, reach + 1, 2)
        layer[top : top + ink.shape[0], left : left + ink.shape[1]] = ink
    x, y, width, rows = bounds(layers.max(axis=0) > 0)
    return layers[:, y : y + rows, x : x + width]


def _as_seen(layers: Array, prepared: Prepared) -> Array:
    """Each layer where the normaliser put it, with the strokes that the model sees: [2, C, H, W]."""
    image = prepared.inputs[0]
    x, y, width, height = prepared.box
    left, top, columns, rows = bounds(image[0] > 0)
    placed = np.zeros((2, *image.shape), np.float32)
    for target, layer in zip(placed, layers, strict=True):
        small = cv2.resize(layer[y : y + height, x : x + width], (columns, rows), interpolation=cv2.INTER_AREA)
        target[:, top : top + rows, left : left + columns] = small
        target[:] = cv2.GaussianBlur(target[0], (0, 0), 0.8)
    # Thin strokes were widened, so each layer claims the seen pixels near it.
    sources: Array = image * (placed / np.maximum(0.6 * placed.max(axis=0), 0.01)).clip(0, 1)
    return sources


def _is_whole(ink: Array, prepared: Prepared) -> bool:
    """Whether the box holds the writing and little else, and all that is seen in it was written."""
    x, y, width, height = prepared.box
    written = bounds(ink > 0.25)
    kept = ink[y : y + height, x : x + width].sum() / ink.sum()
    tight = max(width, height) < 1.25 * max(written[2:])
    seen = prepared.inputs[0, 0]
    left, top, columns, rows = bounds(seen > 0)
    expected = cv2.resize(ink[y : y + height, x : x + width], (columns, rows), interpolation=cv2.INTER_AREA)
    one, other = (
        cv2.GaussianBlur(plane, (0, 0), 1.2).ravel()
        for plane in (expected, seen[top : top + rows, left : left + columns])
    )
    likeness = one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6)
    return bool(kept > 0.93 and tight and likeness > _LEAST_LIKENESS)
