"""Tell when a line lies under a second ink, such as a stamp or a highlighter, which one colour of light hides."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from .planes import Array

_MARKED = 0.15  # Of the paper's brightness, in the channel where a pixel is darkest.
_HIDDEN, _KEPT = 0.35, 0.55  # What is left of that darkness in another channel.
_LEAST_HIDDEN, _LEAST_KEPT = 0.15, 0.08  # Shares of the marked pixels.
_LEAST_COLOUR = 40  # Of 255: the difference between two channels, which paper and shadows stay under.


class Tint(NamedTuple):
    channel: int  # The one in which the second ink is palest.
    left: float  # The share of its darkness that it keeps there.

    def __call__(self, colours: Array) -> Array:
        """Grey pixels without that ink. Whatever is grey, or darkest in this channel, stays as it is."""
        planes, gain = cv2.split(colours), 1 / (1 - self.left)
        return cv2.addWeighted(planes[self.channel], gain, functools.reduce(cv2.min, planes), 1 - gain, 0)


def hiding_tint(colours: Array | None, least: float = _LEAST_HIDDEN) -> Tint | None:
    """The one in which much of what is marked in these pixels, [H, W, 3], vanishes, and writing stays."""
    if colours is None or not colours.size:
        return None
    planes = colours[:: len(colours) // 32 + 1, :: colours.shape[1] // 128 + 1].reshape(-1, 3).T.astype(np.int16, "C")
    hues = planes[::2] - planes[1]
    if (hues.max(axis=1) - hues.min(axis=1)).max() < _LEAST_COLOUR:
        return None
    darkness = 1 - planes / np.maximum(np.sort(planes)[:, [9 * planes.shape[1] // 10]], 1)
    darkest = darkness.max(axis=0)
    if not (marked := darkest > _MARKED).any():
        return None
    left = darkness[:, marked] / darkest[marked]
    kept = ((left > _KEPT) & (darkest[marked] > 2 * _MARKED)).mean(axis=1)
    hidden = (left < _HIDDEN).mean(axis=1) * (kept > _LEAST_KEPT)
    if hidden.max() <= least:
        return None
    own = left[channel := int(hidden.argmax())]
    return Tint(channel, max(0.0, float(np.median(own[own < _HIDDEN]))))
