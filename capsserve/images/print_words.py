"""The words that are printed on a form, by which its page is told from another with the same boxes."""

from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter

import cv2
import numpy as np

from .planes import Array, Box, window
from .settings import CELL, LINE_MAPS
from .tiles import Finder, look_at

_PRINT = LINE_MAPS.index("print")
_SLACK = 5  # Pixels by which a word may lie elsewhere on the page.
_AROUND = _SLACK + 8
_OTHER_WORD = 0.62  # Of the correlation that the page's other words have with the form's.
_INKED = 0.35  # Of a word's own strength and area.
# One place may differ from copy to copy, as a serial number or a sticker does.
_APART, _MOST_COVERED = 1.5, 0.25  # In heights of a word's box, and as a share of the words.
_MOST_WORDS = 600


def printed_words(grey: Array, ink: Array, fields: Sequence[Box], finder: Finder) -> list[Box]:
    """The boxes of those outside the fields, in pieces about as long as a short word."""
    chances = look_at(grey, finder, 12)[1][_PRINT]
    printed = cv2.resize(chances, None, fx=CELL, fy=CELL)[: len(ink), : ink.shape[1]] > 0.4
    for box in fields:
        printed[window(box)] = False
    words = []
    for x, y, width, height, _ in cv2.connectedComponentsWithStats(printed.view(np.uint8))[2][1:].tolist():
        if width > 2 * height > 2 * CELL - 2:
            top, depth = y - height // 2, 2 * height
            starts = np.linspace(x, x + width, max(1, round(width / (2.5 * depth))) + 1).astype(int).tolist()
            words += [(start, top, end - start, depth) for start, end in pairwise(starts)]
    inside = [box for box in words if box[1] >= 0 and box[1] + box[3] <= len(ink) and ink[window(box)].std() > 10]
    return inside[:: len(inside) // _MOST_WORDS + 1]


def strips_around(words: Sequence[Box], shape: tuple[int, ...]) -> list[Box]:
    """The parts of a page that `differ` looks at, with enough paper around them to tell the print from."""
    edges = np.cumsum(np.reshape(words, (-1, 2, 2)), axis=1) + np.array([[-_AROUND], [_AROUND]])
    strips: list[list[int]] = []
    for left, top, right, bottom in sorted(edges.clip(0, shape[::-1]).reshape(-1, 4).tolist(), key=itemgetter(1)):
        if strips and top < (last := strips[-1])[3]:
            strips[-1] = [min(left, last[0]), last[1], max(right, last[2]), max(bottom, last[3])]
        else:
            strips.append([left, top, right, bottom])
    return [(left, top, right - left, bottom - top) for left, top, right, bottom in strips]


def differ(form: Array, page: Array, words: Sequence[Box]) -> bool:
    """Both are light on black and lie alike. Words that are missing or covered do not count."""
    matches, others = [], []
    for x, y, width, height in words:
        own = form[window((x, y, width, height))]
        near = page[window((x - _SLACK, y - _SLACK, width + 2 * _SLACK, height + 2 * _SLACK))]
        if near.shape != (height + 2 * _SLACK, width + 2 * _SLACK):
            continue
        _, match, _, (left, top) = cv2.minMaxLoc(cv2.matchTemplate(near, own, cv2.TM_CCOEFF_NORMED))
        there, is_print = near[top : top + height, left : left + width], own > 0.6 * own.max()
        if there.sum() > _INKED * own.sum():
            matches.append(match)
            is_covered = (there[is_print] > _INKED * there.max()).mean() > 0.95 and there.sum() > 1.3 * own.sum()
            others.append((match, y + height / 2, height) if not is_covered else (1.0, 0, 0))
    usual = float(np.percentile(matches, 75)) if matches else 0.0
    rows = np.array(sorted((middle, height) for match, middle, height in others if match < _OTHER_WORD * usual))
    if len(rows) < 2:
        return False
    steps = np.diff(rows[:, 0]) / rows[1:, 1]
    return bool(steps.max() > _APART or (steps.max() > 0.5 and len(rows) > _MOST_COVERED * len(matches)))
