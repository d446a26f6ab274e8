"""Find a written number: follow its line, join the strokes of each digit, and set aside what is no digit."""

from dataclasses import dataclass

import cv2
import numpy as np

from .decode import Decoded
from .marks import Mark, could_be_digit, find_marks, is_speck, likeliest_mark
from .page import Page, close_up, whole_page
from .planes import Array, Box, side_of, stroke_width
from .strokes import Strokes, join_strokes

_SIDE = 480
_CLOSE_SIDE = 640
_ENOUGH_HEIGHT = 30  # Digits lower than this are looked at again, closer.
_MOST_MARKS = 600


@dataclass(frozen=True)
class Row:
    page: Page
    digits: list[Strokes]  # Left to right. One may hold several digits that touch, or only a part of one.
    signs: list[Box]  # Points, dashes and the like, in the picture.
    height: float  # Of a usual digit, on the page.
    several_lines: bool = False


def locate_row(decoded: Decoded) -> Row | None:
    """None on an empty page."""
    row = _search(whole_page(decoded, _SIDE))
    if row is None or not row.digits:
        return row
    height = row.height * row.page.region[3] / row.page.contrast.shape[0]
    if row.height < _ENOUGH_HEIGHT and height > 1.3 * row.height:
        _, y, _, rows = row.page.in_picture(Strokes.union(row.digits).box)
        closer = _search(close_up(decoded, (0, y, decoded.size[0], rows), round(height), 44 / height, _CLOSE_SIDE))
        if closer is not None and closer.digits:
            several_lines = closer.several_lines or row.several_lines
            return Row(closer.page, closer.digits, closer.signs, closer.height, several_lines)
    return row


def _search(page: Page | None) -> Row | None:
    if page is None:
        return None
    labels, marks = _marks_of(page)
    side = side_of(page.contrast.shape)
    written = [mark for mark in marks[:24] if not is_speck(mark.mask(labels), mark.size, side, rivals=0)]
    seed = next((mark for mark in written if mark.height > 0.1 * mark.width and _stands(mark, labels)), None)
    if seed is None:
        return Row(page, [], [page.in_picture(mark.box) for mark in written], 0) if written else None

    line = _follow(seed, marks)
    others = _other_lines(line, marks, labels)
    above = [mark for mark in others if mark.middle < _middle(line, mark) and mark.height > 0.7 * seed.height]
    if first := min((mark for mark in above if not mark.at_border), key=lambda mark: mark.top, default=None):
        seed, line = first, _follow(first, marks)
    height = _usual_height(line)
    near = [mark for mark in marks if mark in line or _lies_on(line, mark, height, seed)]
    rivals = sum(mark not in near and mark.size > 0.3 * seed.size for mark in marks)
    if is_speck(seed.mask(labels), seed.size, side, rivals):
        return None
    strokes = [Strokes.of(mark, labels, _middle(line, mark)) for mark in near]
    digits, signs = join_strokes(strokes, height)
    return Row(page, digits, [page.in_picture(sign.box) for sign in signs], height, bool(others))


def _marks_of(page: Page) -> tuple[Array, list[Mark]]:
    """Each stroke is judged against the darkest ink near it, as a pen's strength changes along a line."""
    contrast = page.contrast
    if (likeliest := likeliest_mark(page)) is None:
        return contrast, []
    level, reach = likeliest.level, 2 * round(0.12 * likeliest.height) + 3
    nearby = cv2.dilate(contrast, np.ones((reach, reach), np.uint8)).clip(0.2 * level, 1.1 * level)
    labels, marks = find_marks(contrast, np.maximum(0.3 * nearby, page.faintest), _MOST_MARKS)
    # Much fainter marks are mostly dirt and ruling, but one of a digit's size may be written with another pen.
    faint = [mark for mark in marks if mark.level <= 0.33 * level]
    digits = [
        mark
        for mark in faint
        if mark.level > max(0.08 * level, 2 * page.faintest, 0.7 * page.least_level)
        and 0.55 < mark.height / likeliest.height < 1.7
        and (likeliest.at_border or not mark.at_border)
    ]
    parts = [mark for mark in faint if any(_is_part_of(mark, digit) for digit in digits)]
    return labels, [mark for mark in marks if mark.level > 0.33 * level or mark in parts]


def _is_part_of(mark: Mark, digit: Mark) -> bool:
    near = abs(mark.centre - digit.centre) < 0.7 * digit.height and abs(mark.middle - digit.middle) < digit.height
    return near and mark.level > 0.6 * digit.level and mark.size > 0.2 * digit.height


def _stands(mark: Mark, labels: Array) -> bool:
    return mark.height >= max(7, 2.2 * stroke_width(mark.mask(labels)))


def _follow(seed: Mark, marks: list[Mark]) -> list[Mark]:
    """The tall marks on the seed's line, left to right, found by stepping outwards from it."""
    line = [seed]
    tall = [mark for mark in marks if 0.5 * seed.height <= mark.height <= 2.2 * seed.height and mark is not seed]
    for mark in sorted(tall, key=lambda mark: abs(mark.centre - seed.centre)):
        if mark.at_border and not seed.at_border and not 0.7 < mark.height / seed.height < 1.4:
            continue
        nearest = min(line, key=lambda other: abs(other.centre - mark.centre))
        step = mark.centre - nearest.centre
        size = max(mark.height, nearest.height)
        drop = mark.middle - nearest.middle
        if min(abs(drop), abs(drop - _slope(line) * step)) < min(0.55 * size + 0.15 * abs(step), 0.95 * size):
            line.append(mark)
    return sorted(line, key=lambda mark: mark.centre)


def _slope(line: list[Mark]) -> float:
    first, last = min(line, key=lambda mark: mark.centre), max(line, key=lambda mark: mark.centre)
    return (last.middle - first.middle) / (last.centre - first.centre + first.height)


def _usual_height(line: list[Mark]) -> float:
    heights = np.array([mark.height for mark in line])
    return float(np.median(heights[heights >= 0.75 * np.quantile(heights, 0.7)]))


def _middle(line: list[Mark], mark: Mark) -> float:
    """The height of the line's middle where this mark is."""
    tallest = max(other.height for other in line)
    whole = [other for other in line if other.height > 0.6 * tallest]
    return float(np.interp(mark.centre, [other.centre for other in whole], [other.middle for other in whole]))


def _lies_on(line: list[Mark], mark: Mark, height: float, seed: Mark) -> bool:
    clutter = mark.at_border and not seed.at_border
    return not clutter and mark.height < 2.2 * height and abs(mark.middle - _middle(line, mark)) < 0.85 * height


def _other_lines(line: list[Mark], marks: list[Mark], labels: Array) -> list[Mark]:
    height = _usual_height(line)
    apart = [mark for mark in marks if mark not in line and abs(mark.middle - _middle(line, mark)) >= 0.85 * height]
    return [mark for mark in apart if mark.height > 0.4 * height and could_be_digit(mark, labels, height)]
