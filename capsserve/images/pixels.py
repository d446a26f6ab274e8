"""Bring pixels of any depth, layout and transparency to 8-bit grey or RGB."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .notices import PictureError

Pixels = NDArray[np.uint8]  # [H, W] grey or [H, W, 3] RGB.

_CHANNEL_COUNTS = (1, 3, 4)
_LARGEST_STANDARDISED = 64  # Floats that pass 1 and stay under this are in standard deviations, not nearly black.


def channels_last(array: NDArray[Any]) -> NDArray[Any]:
    """Check a user's array, and return it as [H, W] or [H, W, 3 or 4]."""
    if array.dtype.kind not in "biuf":
        raise PictureError("bad_array", f"is an array of {array.dtype}, not of numbers")
    if array.ndim == 3 and array.shape[2] not in _CHANNEL_COUNTS and array.shape[0] in _CHANNEL_COUNTS:
        array = array.transpose(1, 2, 0)
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNEL_COUNTS)):
        raise PictureError("bad_array", f"has shape {list(array.shape)}: expected [H, W], or 1, 3 or 4 channels")
    return array[:, :, 0] if array.ndim == 3 and array.shape[2] == 1 else array


def to_eight_bits(array: NDArray[Any]) -> Pixels:
    """Scale by the narrowest usual range that holds the values: 0..1, or 8 to 16 bits. Stretch any other range."""
    if array.dtype == np.uint8:
        return array
    lowest, highest = float(array.min()), float(array.max())
    if not (np.isfinite(lowest) and np.isfinite(highest)):
        raise PictureError("bad_array", "holds NaN or infinity")
    # Resampling overshoots a little, hence the slack.
    slack = 0.25 if array.dtype.kind == "f" else 0.0
    ranges = (1, 255, 1023, 4095, 16383, 65535)
    white = next((top for top in ranges if -slack * highest <= lowest and highest <= top * (1 + slack)), None)
    if white == 255 and array.dtype.kind == "f" and highest < _LARGEST_STANDARDISED:
        white = None
    black, span = (0.0, white) if white else (lowest / 2, highest / 2 - lowest / 2 or 1.0)
    values = array.astype(np.float32) if white else array.astype(np.float64) / 2 - black  # Halved against overflow.
    values *= 255 / span
    return np.rint(values, out=values).clip(0, 255).astype(np.uint8)


def grey_of(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def drop_alpha(rgba: Pixels) -> Pixels:
    """Lay RGBA on a background that keeps the writing visible, whether the ink is dark or light."""
    alpha = rgba[:, :, 3]
    # Some programs write an alpha channel and leave it at zero.
    if alpha.min() == alpha.max():
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))
    visible = alpha > alpha.max() // 2
    colours = rgba[visible][:, :3]
    usual = np.median(colours[:: len(colours) // 4096 + 1], axis=0)
    marked = (np.abs(colours - usual).max(axis=1) > 48).mean() > 0.002
    solid = len(colours) > 0.7 * visible.any(axis=0).sum() * visible.any(axis=1).sum()
    # A solid shape with marks on it is paper with a transparent margin. Anything else is the ink itself.
    background = usual if marked and solid else np.full(3, 0.0 if usual.mean() > 127 else 255.0)
    cover = alpha[:, :, None] * np.float32(1 / alpha.max())
    blended: Pixels = np.rint(rgba[:, :, :3] * cover + background.astype(np.float32) * (1 - cover)).astype(np.uint8)
    return blended
