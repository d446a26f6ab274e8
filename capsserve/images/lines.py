"""Cut a line of writing out of a picture and level it: paper to 0, ink to 1."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from .planes import Array
from .settings import DIGIT_HEIGHT, LINE_HEIGHT, STRETCH

_MARGIN = 0.6  # Digit heights of paper kept before and after the writing.
_PAPER_KERNEL = np.ones(
    (15, 15), np.uint8
)  # Wider than any stroke, so whatever holds it is paper, a shadow or a table.
_FAINTEST_INK = 0.25  # A line with less contrast than this stays pale, as bleed-through should.


@dataclass(frozen=True)
class Line:
    """Where a line of writing lies, in a picture's pixels."""

    x: float  # Of its centre.
    y: float
    length: float
    height: float  # Of its digits.
    angle: float = 0.0  # In radians, clockwise.
    light: bool = False  # Whether the ink is lighter than the paper.


def cut_line(grey: Array, line: Line, zoom: int = 1) -> tuple[Array, Array]:
    """The levelled line, `zoom` times as high as a reader's input, and the 2x3 matrix from its pixels to `grey`'s."""
    down = zoom * DIGIT_HEIGHT / line.height
    across = down * STRETCH
    width, height = max(1, round((line.length + 2 * _MARGIN * line.height) * across)), zoom * LINE_HEIGHT
    cos, sin = math.cos(line.angle), math.sin(line.angle)
    turn = np.array([[cos / across, -sin / down], [sin / across, cos / down]])
    to_picture = np.column_stack([turn, (line.x, line.y) - turn @ (width / 2, height / 2)])

    corners = to_picture @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    left, top = np.floor(corners.min(axis=1)).clip(0).astype(int).tolist()
    right, bottom = np.ceil(corners.max(axis=1)).clip(0).astype(int).tolist()
    region = grey[top:bottom, left:right]
    if not region.size:
        return np.zeros((height, width), np.float32), to_picture
    rows, columns = region.shape
    size = max(1, round(columns * across)), max(1, round(rows * down))
    scaled = cv2.resize(region, size, interpolation=cv2.INTER_AREA if across < 1 else cv2.INTER_CUBIC)
    ink = _darkness(255 - scaled if line.light else scaled, zoom)

    to_scaled = (to_picture - [[0, 0, left], [0, 0, top]]) * [[size[0] / columns], [size[1] / rows]]
    to_scaled[:, 2] += to_scaled[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from the centres of pixels.
    cut = cv2.warpAffine(ink, to_scaled, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    margin = min(round(_MARGIN * line.height * across), (width - 1) // 2)
    strongest = float(cut[height // 4 : -height // 4, margin : width - margin].max())
    return np.minimum(cut / np.float32(max(strongest, _FAINTEST_INK)), 1), to_picture


def _darkness(grey: Array, zoom: int) -> Array:
    """How much darker than the paper around it each pixel is, less the paper's own grain."""
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, _PAPER_KERNEL, iterations=zoom)
    # The floor keeps the noise of a black margin from counting as ink.
    darkness = cv2.divide(paper - grey, np.maximum(paper, max(1, int(paper.max()) // 2)), dtype=cv2.CV_32F)
    sample = darkness[::2, ::3].ravel()
    grain = np.partition(sample, len(sample) // 3)[len(sample) // 3]
    levelled: Array = np.maximum(darkness - grain, 0)
    return levelled
