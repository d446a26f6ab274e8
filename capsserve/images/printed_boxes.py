"""The boxes, combs and check boxes in a form's print. Lengths are in pixels of a page whose longer side is SIDE."""

import cv2
import numpy as np

from .decode import Decoded
from .planes import Array, Box, rescale

SIDE = 1800  # About 150 dpi for A4.
LOWEST = 22  # Of a field for a number.
_HIGHEST = 260
_PAPER_KERNEL = np.ones((25, 25), np.uint8)
_FAINTEST_PRINT = 0.13
_SQUARENESS = 0.92  # The share of its least rectangle that a box fills.
_WIDEST_COMB_CELL = 1.35  # Width to height. A wider cell holds a whole number.
_CHECK_BOX = 14, 70  # Its sides.
# One over 7 mm may be for a digit, unless it is this much lower than the form's other boxes.
_SURELY_CHECK_BOX, _LOWER = 44, 0.72


def print_of(picture: Decoded) -> Array:
    pixels = picture.view(SIDE)
    pixels = rescale(pixels, SIDE / max(pixels.shape))
    darkest = pixels.min(axis=2) if pixels.ndim == 3 else pixels  # Boxes are often printed in a pale colour.
    paper = cv2.morphologyEx(darkest, cv2.MORPH_CLOSE, _PAPER_KERNEL)
    printed = (paper - darkest > _FAINTEST_PRINT * np.maximum(paper, 64)).view(np.uint8)
    return cv2.morphologyEx(printed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))


def rectangles_in(ink: Array) -> tuple[list[Box], list[Box]]:
    """The rectangular holes in the print, and the small squares that stand alone."""
    outlines, hierarchy = cv2.findContours(ink, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes, squares = [], []
    for outline, (_, _, child, parent) in zip(outlines, hierarchy[0] if outlines else (), strict=True):
        short, long = sorted(cv2.minAreaRect(outline)[1])
        x, y, width, height = cv2.boundingRect(outline)
        if parent >= 0:
            # Print that touches a wall dents the hole, but not its hull.
            if short >= LOWEST and cv2.contourArea(cv2.convexHull(outline)) > _SQUARENESS * short * long:
                holes.append((x, y, width, height))
        elif child >= 0 and _CHECK_BOX[0] <= short and long <= min(_CHECK_BOX[1], 1.2 * short):
            squares += [(x, y, width, height)] * (cv2.contourArea(outline) > _SQUARENESS * short * long)
    others = [box[3] for box in holes if not any(holds(square, *centre(box)) for square in squares)]
    highest = max(_SURELY_CHECK_BOX, _LOWER * float(np.median(others or [0])))
    return holes, [square for square in squares if square[3] <= highest]


def is_cell(box: Box, rectangles: list[Box]) -> bool:
    """A frame around other boxes is none."""
    _, _, width, height = box
    fits = height <= _HIGHEST and width > 0.45 * height
    return fits and not any(other[3] < height and holds(box, *centre(other)) for other in rectangles)


def in_combs(cells: list[Box]) -> list[list[Box]]:
    """A cell that is in no comb is alone in its list."""
    runs: list[list[Box]] = []
    for cell in sorted(cells):
        if run := next((run for run in runs if _continues_a_comb(run[-1], cell)), None):
            run.append(cell)
        else:
            runs.append([cell])
    return runs


def _continues_a_comb(last: Box, cell: Box) -> bool:
    x, y, width, height = last
    alike = abs(cell[2] - width) < 0.15 * width and abs(cell[3] - height) < 0.15 * height
    near = abs(cell[1] - y) < 0.2 * height and cell[0] - x - width < 0.45 * width
    return alike and near and width < _WIDEST_COMB_CELL * height


def is_empty(ink: Array, box: Box) -> bool:
    x, y, width, height = box
    rim = max(5, height // 7)
    return int(ink[y + rim : y + height - rim, x + rim : x + width - rim].sum()) < LOWEST


def union(boxes: list[Box]) -> Box:
    left, top = (min(box[axis] for box in boxes) for axis in (0, 1))
    right, bottom = (max(box[axis] + box[axis + 2] for box in boxes) for axis in (0, 1))
    return left, top, right - left, bottom - top


def centre(box: Box) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def holds(box: Box, x: float, y: float) -> bool:
    return box[0] <= x <= box[0] + box[2] and box[1] <= y <= box[1] + box[3]
