"""The ink that a field has gained over the same field of the blank form."""

import cv2
import numpy as np

from .planes import Array, bounds, resized

_SIDE = 48  # The shorter side at which a field is compared. Lengths below are in its pixels.
_SLACK = 4  # By which the two may be out of line.
_FAINTEST, _FULL = 0.12, 0.3  # Darkness that starts to count as ink, and that counts fully, as pencil must.
_NEAR_PRINT = np.ones((5, 5), np.uint8)
_WALL = 0.2  # With no blank to tell it by, this share of a box on every side is taken for its wall.


def added_ink(field: Array, blank: Array) -> Array:
    """From 0 to 1, at a size of its own. Both pictures are grey."""
    ink, printed = _ink(field, field.shape), _ink(blank, field.shape)
    match = cv2.matchTemplate(np.pad(printed, _SLACK, "edge"), ink, cv2.TM_CCORR)
    left, top = cv2.minMaxLoc(match)[3] if match.max() > 1.1 * match[_SLACK, _SLACK] else (_SLACK, _SLACK)
    printed = np.pad(printed, _SLACK, "edge")[top : top + len(ink), left : left + ink.shape[1]]
    added: Array = ink * (cv2.dilate(printed, _NEAR_PRINT) < 0.15)
    return added


def marked_share(field: Array, blank: Array | None) -> float:
    """How much of a check box is inked. Marks beside the box, which may be a neighbour's, do not count."""
    ink = _ink(field, field.shape) if blank is None else added_ink(field, blank)
    printed = ink if blank is None else _ink(blank, field.shape)
    x, y, width, height = bounds(printed > 0.5)
    if min(width, height) < _SIDE / 3:
        x, y, width, height = 0, 0, ink.shape[1], len(ink)
    rim = round(min(width, height) * (_WALL if blank is None else 0.08))
    return float(ink[y + rim : y + height - rim, x + rim : x + width - rim].mean())


def _ink(grey: Array, shape: tuple[int, ...]) -> Array:
    scale = min(_SIDE / min(shape), 20 * _SIDE / max(shape))
    grey = resized(grey, (max(1, round(shape[1] * scale)), max(1, round(shape[0] * scale))))
    # A filled box is dark all over, so the paper is the brightest that is anywhere near.
    paper = cv2.morphologyEx(cv2.blur(grey, (3, 3)), cv2.MORPH_CLOSE, np.ones((_SIDE + 1, _SIDE + 1), np.uint8))
    darkness = 1 - grey / np.maximum(paper, 96).astype(np.float32)
    return np.asarray(((darkness - _FAINTEST) / (_FULL - _FAINTEST)).clip(0, 1), np.float32)
