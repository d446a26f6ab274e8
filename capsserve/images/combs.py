"""A comb is a row of boxes for one character each. Tell whether one between two that are filled is empty."""

import cv2
import numpy as np

from .planes import Array, bounds, resized

_HEIGHT = 64  # At which a field is looked at. Lengths below are in its pixels.
_PITCHES = 20, 100
_EVEN = 0.15  # How far the boxes of a comb differ in width. Wider ones are for a printed separator.
_FAINTEST = 0.18
_SPECK = 0.22  # Of the height. Anything smaller fills a box only where a point may be written.
_LEAST_INK = 6  # A point has about twice as many pixels.


def has_gap(field: Array, blank: Array | None, takes_points: bool) -> bool:
    """Both pictures are grey. The walls are those of the blank, if there is one: a 1 is much like a wall."""
    if not 2 * len(field) < field.shape[1] < 100 * len(field):
        return False
    size = round(field.shape[1] * _HEIGHT / len(field)), _HEIGHT
    marked = _marked(field, size)
    walls, top, floor = _walls(marked if blank is None else _marked(blank, size))
    widths = np.diff(walls)
    if len(widths) < 3 or not _PITCHES[0] < (pitch := np.median(widths)) < _PITCHES[1]:
        return False
    is_box = np.abs(widths - pitch) < _EVEN * pitch
    if is_box.mean() < 0.7:
        return False
    rim = round(0.16 * pitch)
    insides = [
        marked[top + 7 : floor - 5, left + rim : left + width - rim] for left, width in zip(walls, widths, strict=False)
    ]
    least = 0 if takes_points else _SPECK * _HEIGHT
    filled = np.flatnonzero(
        np.array([each.sum() > _LEAST_INK and max(bounds(each.copy())[2:]) > least for each in insides])[is_box]
    )
    return bool((np.diff(filled) > 1).any())


def _marked(grey: Array, size: tuple[int, int]) -> Array:
    grey = resized(grey, size)
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
    return np.asarray(paper - grey > _FAINTEST * np.maximum(paper, 64))


def _walls(marked: Array) -> tuple[Array, int, int]:
    """The columns of what stands on the field's lowest rule, and the rows of its top and of that rule."""
    rules = np.flatnonzero(cv2.dilate(marked.view(np.uint8), np.ones((3, 1), np.uint8)).mean(axis=1) > 0.6)
    if not (lower := rules[rules > 0.6 * _HEIGHT]).size:
        return np.zeros(0, int), 0, 0
    floor, top = int(lower[0]), int(rules[rules < 0.3 * _HEIGHT].max(initial=0))
    standing = cv2.dilate(marked[floor - 8 : floor].view(np.uint8), np.ones((1, 2), np.uint8)).all(axis=0)
    edges = np.flatnonzero(np.diff(standing, prepend=False, append=False)).reshape(-1, 2)
    walls = edges.sum(axis=1) // 2
    return walls[np.diff(walls, prepend=-_HEIGHT) > _PITCHES[0] * 0.7], top, floor  # Separate boxes have double walls.
