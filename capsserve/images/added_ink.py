"""The ink that a field has gained over the same field of the blank form."""

import cv2
import numpy as np

from .planes import Array, bounds, resized

_SIDE = 48  # The shorter side at which a field is compared. Lengths below are in its pixels.
_SLACK = 4  # By which the two may be out of line.
_FAINTEST, _FULL = 0.12, 0.3  # Darkness that starts to count as ink, and that counts fully, as pencil must.
_WIDEST_STROKE = 9
_LEAST_STROKE, _RIM = 28, 0.12
_NEAR_PRINT = np.ones((5, 5), np.uint8)
_WALL = 0.2  # With no blank to tell it by, this share of a box on every side is taken for its wall.


def added_ink(field: Array, blank: Array, widest: int = _WIDEST_STROKE) -> Array:
    """From 0 to 1, at a size of its own. Both pictures are grey."""
    ink, printed = _ink(field, field.shape, widest), _ink(blank, field.shape, widest)
    match = cv2.matchTemplate(np.pad(printed, _SLACK, "edge"), ink, cv2.TM_CCORR)
    left, top = cv2.minMaxLoc(match)[3] if match.max() > 1.1 * match[_SLACK, _SLACK] else (_SLACK, _SLACK)
    printed = np.pad(printed, _SLACK, "edge")[top : top + len(ink), left : left + ink.shape[1]]
    added: Array = ink * (cv2.dilate(printed, _NEAR_PRINT) < 0.15)
    return added


def has_strokes(added: Array) -> bool:
    """Whether there is as much as a small 1. A long level line is a rule that a bent sheet has moved."""
    thick, rim = cv2.dilate(added, np.ones((5, 1), np.uint8)), round(_RIM * min(added.shape))
    strokes = added * (cv2.morphologyEx(thick, cv2.MORPH_OPEN, np.ones((1, _SIDE // 2 + 1), np.uint8)) < 0.1)
    return bool(strokes[rim : len(added) - rim, rim : added.shape[1] - rim].sum() > _LEAST_STROKE)


def marked_share(field: Array, blank: Array | None) -> float:
    """How much of a check box is inked. Marks beside the box, which may be a neighbour's, do not count."""
    ink = _ink(field, field.shape) if blank is None else added_ink(field, blank, _SIDE + 1)
    printed = ink if blank is None else _ink(blank, field.shape)
    x, y, width, height = bounds(printed > 0.5)
    if min(width, height) < _SIDE / 3:
        x, y, width, height = 0, 0, ink.shape[1], len(ink)
    rim = round(min(width, height) * (_WALL if blank is None else 0.08))
    return float(ink[y + rim : y + height - rim, x + rim : x + width - rim].mean())


def _ink(grey: Array, shape: tuple[int, ...], widest: int = _SIDE + 1) -> Array:
    """Anything dark that is wider than `widest` is a shadow. A filled box is dark all over."""
    scale = min(_SIDE / min(shape), 20 * _SIDE / max(shape))
    grey = resized(grey, (max(1, round(shape[1] * scale)), max(1, round(shape[0] * scale))))
    paper = cv2.morphologyEx(cv2.blur(grey, (3, 3)), cv2.MORPH_CLOSE, np.ones((widest, widest), np.uint8))
    darkness = 1 - grey / np.maximum(paper, 96).astype(np.float32)
    return np.asarray(((darkness - _FAINTEST) / (_FULL - _FAINTEST)).clip(0, 1), np.float32)
