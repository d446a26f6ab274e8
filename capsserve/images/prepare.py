"""The whole way from a picture to a model's input."""

import os
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from .decode import Decoded, Picture
from .notices import Notice, PictureError
from .settings import Limits, Preparation


@dataclass(frozen=True)
class Prepared:
    source: str | None
    inputs: NDArray[np.float32]  # [1, C, H, W], or [0, C, H, W] after an error.
    box: tuple[int, int, int, int] = (0, 0, 0, 0)  # x, y, width, height of the writing in the upright picture.
    warnings: tuple[Notice, ...] = ()
    max_confidence: float = 1.0  # Lower where the picture holds more than the model was shown.
    error: Notice | None = None


def prepare(
    picture: Picture,
    input_size: tuple[int, int, int],
    preparation: Preparation,
    *,
    raw: bool = False,
    limits: Limits = Limits(),  # noqa: B008 - frozen
    source: str | None = None,
) -> Prepared:
    """A picture that cannot be read comes back with an `error` that names it."""
    if source is None and isinstance(picture, str | os.PathLike):
        source = os.fsdecode(picture)
    try:
        decoded = Decoded(picture, limits)
        pixels = decoded.view(400)
    except PictureError as error:
        notice = Notice(error.code, f"{source or 'the picture'} {error}")
        return Prepared(source, np.empty((0, *input_size), np.float32), error=notice)
    grey = (pixels if pixels.ndim == 2 else pixels.mean(axis=2)).astype(np.float32) / 255
    if not raw and np.median(grey) > 0.5:
        grey = 1 - grey
    if grey.shape[0] > input_size[1] or grey.shape[1] > input_size[2]:
        x, y, w, h = cv2.boundingRect((grey > 0.5).astype(np.uint8))
        grey = grey[y : y + h, x : x + w] if w else grey
        scale = preparation.digit_size / max(grey.shape)
        size = max(1, round(grey.shape[1] * scale)), max(1, round(grey.shape[0] * scale))
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    canvas = np.zeros((1, *input_size), np.float32)
    top, left = (input_size[1] - grey.shape[0]) // 2, (input_size[2] - grey.shape[1]) // 2
    canvas[..., top : top + grey.shape[0], left : left + grey.shape[1]] = grey
    return Prepared(source, canvas, (0, 0, *decoded.size), tuple(decoded.warnings))
