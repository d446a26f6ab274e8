"""Show the characters of a line, one by one, to a model that reads single symbols."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..images.crops import cut_line
from ..images.found import FoundLine
from ..images.planes import Array, bounds
from ..images.render import render
from ..images.settings import DIGIT_HEIGHT, STRETCH
from ..tensors import Floats
from .alphabet import DIGITS, OTHER, SIGNS
from .columns import Columns
from .model_facts import ModelFacts
from .transcript import Character

_ZOOM = 2
_SLACK = round(0.07 * _ZOOM * DIGIT_HEIGHT)  # By which a character's box may miss its ink.
_FAINTEST_STROKE = 0.25
_SURE_SYMBOL = 0.7


def symbol_images(found: FoundLine, columns: Columns, characters: Sequence[Character], manifest: ModelFacts) -> Floats:
    """Each character without its neighbours and the form around it, at the size that the model expects."""
    images = np.zeros((len(characters), *manifest.input_size), np.float32)
    cut, to_patch = cut_line(found.patch.pixels, columns.line, _ZOOM)
    ink = found.clean(cut, to_patch)
    to_cut = cv2.invertAffineTransform(to_patch)
    for image, character in zip(images, characters, strict=True):
        corners = cv2.transform(columns.corners([character.column]), to_cut)[0]
        own = _own_ink(ink, *np.rint([*corners.min(axis=0), *corners.max(axis=0)]).astype(int).tolist())
        if own.size:
            size = max(1, round(own.shape[1] / STRETCH)), len(own)
            image[:] = render(
                cv2.resize(own, size, interpolation=cv2.INTER_AREA), *manifest.input_size[1:], manifest.preparation
            )
    return images


def is_symbol(located: str, label: str, score: float) -> bool:
    """Whether a model's `label` stands for what the line reader `located`. A user's own class may be anything."""
    if located in DIGITS or located == label:
        return True
    own_class = label not in DIGITS and label not in SIGNS
    return own_class and (located == OTHER or score >= _SURE_SYMBOL)


def _own_ink(ink: Array, left: int, top: int, right: int, bottom: int) -> Array:
    """The strokes in a box, less the ends of neighbours that reach into it."""
    x, y = max(0, left - _SLACK), max(0, top - 2 * _SLACK)
    part = ink[y : max(0, bottom + 2 * _SLACK), x : max(0, right + _SLACK)]
    if not part.size or not part.any():
        return part[:0]
    part = part / part.max()
    _, strokes, stats, centres = cv2.connectedComponentsWithStats((part > _FAINTEST_STROKE).view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
    inside = np.abs(centres[:, 0] + x - (left + right) / 2) < (right - left) / 2 - _SLACK / 2
    own = ((areas == areas.max()) | (inside & (areas > 0.04 * areas.max())))[strokes]
    x, y, width, height = bounds(own)
    kept: Array = (part * cv2.dilate(own.view(np.uint8), np.ones((3, 3), np.uint8)))[y : y + height, x : x + width]
    return np.minimum(1.2 * kept, 1)
