"""Tell when a line lies under a second ink, such as a stamp or a highlighter, which one colour of light hides."""

import numpy as np

from .planes import Array

_MARKED = 0.15  # Of the paper's brightness, in the channel where a pixel is darkest.
_HIDDEN, _KEPT = 0.3, 0.55  # What is left of that darkness in another channel.
_LEAST_HIDDEN, _LEAST_KEPT = 0.15, 0.08  # Shares of the marked pixels.
_LEAST_COLOUR = 40  # Of 255: the difference between two channels, which paper and shadows stay under.


def hiding_channel(colours: Array | None) -> int | None:
    """The channel in which much of what is marked in these pixels, [H, W, 3], vanishes, and writing stays."""
    if colours is None or not colours.size:
        return None
    planes = colours[:: len(colours) // 32 + 1, :: colours.shape[1] // 128 + 1].reshape(-1, 3).T.astype(np.int16, "C")
    if np.ptp(planes[0] - planes[1]) < _LEAST_COLOUR and np.ptp(planes[2] - planes[1]) < _LEAST_COLOUR:
        return None
    darkness = 1 - planes / np.maximum(np.sort(planes)[:, [9 * planes.shape[1] // 10]], 1)
    darkest = darkness.max(axis=0)
    if not (marked := darkest > _MARKED).any():
        return None
    left = darkness[:, marked] / darkest[marked]
    kept = ((left > _KEPT) & (darkest[marked] > 2 * _MARKED)).mean(axis=1)
    hidden = (left < _HIDDEN).mean(axis=1) * (kept > _LEAST_KEPT)
    return int(hidden.argmax()) if hidden.max() > _LEAST_HIDDEN else None
