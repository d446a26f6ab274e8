"""Decide which marks on the page are the writing, and which are specks, clutter or further digits."""

from dataclasses import dataclass

import cv2
import numpy as np

from .page import Page
from .planes import Array, Box, bounds, disc, stroke_width

_MOST_MARKS = 48  # Only the heaviest are looked at, which bounds the time that a noisy page takes.


@dataclass(frozen=True)
class Writing:
    ink: Array  # 0 to 1, cut to `box`.
    box: Box
    several_digits: bool
    rivals: int  # Marks elsewhere on the page that are about as large and as dark.


@dataclass(frozen=True, eq=False)
class Mark:
    label: int
    left: int
    top: int
    right: int
    bottom: int
    level: float
    weight: float  # How likely it is to be the writing.
    at_border: bool

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def size(self) -> int:
        return max(self.width, self.height)

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def box(self) -> Box:
        return self.left, self.top, self.width, self.height

    def mask(self, labels: Array) -> Array:
        mask: Array = labels[self.top : self.bottom, self.left : self.right] == self.label
        return mask


def likeliest_mark(page: Page) -> Mark | None:
    """The darkest mark may be a blot or a binding, so the writing is chosen first and thresholds are set from it."""
    _, marks = find_marks(page.contrast, max(page.faintest, 0.12 * float(page.contrast.max())))
    return next((mark for mark in marks if mark.level >= page.least_level), None)


def find_writing(page: Page) -> Writing | None:
    if (likeliest := likeliest_mark(page)) is None:
        return None
    contrast, faintest, level = page.contrast, page.faintest, likeliest.level
    labels, marks = find_marks(contrast, max(faintest, 0.3 * level))
    marks = [mark for mark in marks if mark.level > 0.4 * level]
    if not marks:
        return None

    kept = _gather(marks, labels)
    mask = np.isin(labels, [mark.label for mark in kept])
    x, y, width, height = box = bounds(mask)
    mask = mask[y : y + height, x : x + width]
    ink = even_out(contrast[y : y + height, x : x + width], mask, level)
    left_out = [mark for mark in marks if mark not in kept and mark.level > 0.55 * level]
    rivals = [mark for mark in left_out if mark.size > 0.5 * marks[0].size]
    further = any(could_be_digit(mark, labels, height) for mark in left_out)
    whole = _bridge(ink, labels[y : y + height, x : x + width] * mask) if len(kept) > 1 else ink
    return Writing(whole, box, further or _stand_apart(ink), len(rivals))


def find_marks(contrast: Array, threshold: float | Array, most: int = _MOST_MARKS) -> tuple[Array, list[Mark]]:
    """Connected marks, likeliest first."""
    mask = contrast > threshold
    count, labels, stats, centres = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    owners, values = labels[mask], contrast[mask]
    # Weighted towards the dark middle of the strokes, away from their blurred edges.
    mass = np.bincount(owners, values**2, count)
    levels = np.bincount(owners, values**3, count) / np.maximum(mass, 1e-9)
    rows, columns = contrast.shape
    marks = []
    for label in np.argsort(-mass)[: min(most, count - 1)].tolist():
        left, top, width, height, area = stats[label].tolist()
        at_border = min(left, top, columns - left - width, rows - top - height) <= 1
        off_centre = np.hypot(centres[label, 0] / columns - 0.5, centres[label, 1] / rows - 0.5)
        # Writing is long for its area, tall more than wide, dark, and usually clear of the border.
        extent = min(max(width, height), 3 * height) * min(1.0, max(width, height) ** 2 / (3 * area))
        weight = extent * levels[label] ** 1.25 * np.exp(-3 * off_centre**2) * (0.35 if at_border else 1)
        marks.append(Mark(label, left, top, left + width, top + height, float(levels[label]), weight, at_border))
    return labels, sorted(marks, key=lambda mark: -mark.weight)


def _gather(marks: list[Mark], labels: Array) -> list[Mark]:
    """The likeliest mark and those that belong with it. The longer a stroke, the wider a gap it may bridge."""
    kept, rest = marks[:1], marks[1:]
    while rest:
        mask = np.isin(labels, [mark.label for mark in kept])
        size = max(bounds(mask)[2:])
        distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
        joining = []
        for mark in rest:
            window = np.s_[mark.top : mark.bottom, mark.left : mark.right]
            gap = distance[window][labels[window] == mark.label].min()
            reach = 0.35 * size if mark.size > 0.22 * size else min(0.05 * size + 1, 1.5 * mark.size)
            if mark.at_border and not marks[0].at_border:
                reach = min(reach, 0.1 * size)  # More likely a neighbour that the frame cuts.
            if gap <= reach and mark.size < 2.5 * size:
                joining.append(mark)
        if not joining:
            break
        kept, rest = kept + joining, [mark for mark in rest if mark not in joining]
    return kept


def _bridge(ink: Array, labels: Array) -> Array:
    """Fill hairline gaps between marks, where a pen skipped. The model would take the halves for two digits."""
    reach = disc(round(0.025 * max(ink.shape)))
    owners = labels.astype(np.float32)
    between = cv2.dilate(owners, reach) > cv2.erode(np.where(labels, owners, np.inf), reach)
    return np.where(between, cv2.morphologyEx(ink, cv2.MORPH_CLOSE, reach), ink)


def even_out(contrast: Array, mask: Array, level: float) -> Array:
    """Bring faint and firm strokes to the same strength."""
    contrast = contrast * cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8))
    reach = max(2, round(0.05 * max(mask.shape)))
    nearby = cv2.dilate(contrast, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
    strength = contrast / cv2.blur(nearby, (reach, reach)).clip(0.45 * level, 1.15 * level)
    ink: Array = ((strength - 0.2) / 0.7).clip(0, 1)
    return ink


def could_be_digit(mark: Mark, labels: Array, writing_height: float) -> bool:
    if mark.height < (0.6 if mark.at_border else 0.25) * writing_height:
        return False
    if mark.at_border and (mark.height > 1.6 * writing_height or mark.height < 0.5 * mark.width):
        return False
    pen = stroke_width(mark.mask(labels))
    return mark.size > 3 * pen and mark.height > min(0.5 * mark.width, 0.6 * writing_height)


def is_speck(ink: Array, size: float, page_side: float, rivals: int) -> bool:
    """`size` is the ink's longer side, in the pixels in which the page's side is given."""
    extent, width = max(ink.shape), max(stroke_width(ink), 1e-3)
    if size < 7 or extent < 2.7 * width:
        return True
    # A tiny mark must have some shape to it, and stand out from the page's other marks.
    shapeless = ink.sum() / width < 1.5 * extent or extent < 4.5 * width
    share = size / page_side
    return bool(share < 0.012 or (shapeless and (share < 0.035 or (share < 0.12 and rivals >= 3))))


def _stand_apart(ink: Array) -> bool:
    """Whether the writing is digits side by side or one above the other, and not one digit or an overlapping pair."""
    height, width = ink.shape
    if width > 1.9 * height:
        return bool(stroke_width(ink) < 0.3 * height and width < 30 * height)  # But a dash is not.
    # Gaps as narrow as a pen's skip are closed first.
    reach = round(0.012 * max(height, width))
    solid = cv2.dilate((ink > 0.3).view(np.uint8), disc(reach))
    parts = cv2.connectedComponentsWithStats(solid, connectivity=8)[2][1:]
    for start, length, breadth, share in ((0, 2, 3, 0.45), (1, 3, 3, 0.36)):
        tall = parts[parts[:, breadth] > share * height]
        tall = tall[np.argsort(tall[:, start])]
        overlap = tall[:-1, start] + tall[:-1, length] - tall[1:, start]
        allowed = 0.6 if start == 0 else 0.0  # Slanted neighbours overlap from left to right.
        if (overlap < allowed * np.minimum(tall[:-1, length], tall[1:, length])).any():
            return True
    return False
