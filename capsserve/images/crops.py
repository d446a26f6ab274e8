"""Cut a line or a digit out of a picture and level it: paper to 0, ink to 1."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from .planes import Array, Box, warp
from .settings import DIGIT_HEIGHT, LINE_HEIGHT, STRETCH

_MARGIN = 0.6  # Digit heights of paper kept before and after the writing.
# Wider than any stroke, so whatever holds it is paper, a shadow or a table.
_PAPER_KERNEL = np.ones((15, 15), np.uint8)
_FAINTEST_LINE = 0.25  # A line with less contrast than this stays pale, as bleed-through should.
_FAINTEST_DIGIT = 0.06  # Lower, because a lone digit is often large, and its thin stroke fades as it is shrunk.


@dataclass(frozen=True)
class Line:
    """Where a line of writing lies, in a picture's pixels."""

    x: float  # Of its centre.
    y: float
    length: float
    height: float  # Of its digits.
    angle: float = 0.0  # In radians, clockwise.
    light: bool = False  # Whether the ink is lighter than the paper.

    def box(self, margin: float) -> Box:
        """Its upright box, with `margin` digit heights on every side."""
        across = self.length / 2 + margin * self.height
        down = (0.5 + margin) * self.height + across * abs(math.sin(self.angle))
        return math.floor(self.x - across), math.floor(self.y - down), math.ceil(2 * across), math.ceil(2 * down)

    def scaled(self, across: float, down: float, left: float, top: float) -> "Line":
        angle = math.atan2(math.sin(self.angle) * down, math.cos(self.angle) * across)
        x, y = self.x * across + left, self.y * down + top
        return Line(x, y, self.length * across, self.height * down, angle, self.light)


def cut_line(grey: Array, line: Line, zoom: int = 1) -> tuple[Array, Array]:
    """The levelled line, `zoom` times as high as a reader's input, and the 2x3 matrix from its pixels to `grey`'s."""
    down = zoom * DIGIT_HEIGHT / line.height
    across = down * STRETCH
    width, height = max(1, round((line.length + 2 * _MARGIN * line.height) * across)), zoom * LINE_HEIGHT
    cut, to_picture = _cut(grey, line, (across, down), (width, height), zoom)
    margin = min(round(_MARGIN * line.height * across), (width - 1) // 2)
    middle = cut[height // 4 : -height // 4, margin : width - margin]
    return np.minimum(cut / middle.max(initial=_FAINTEST_LINE), 1), to_picture


def cut_digit(grey: Array, box: Line, size: tuple[int, int], digit_size: float, zoom: int = 1) -> tuple[Array, Array]:
    """The levelled box in the middle of `size` pixels, its longer side `digit_size` of them, and the matrix back."""
    scale, size = zoom * digit_size / max(box.length, box.height), (zoom * size[0], zoom * size[1])
    cut, to_picture = _cut(grey, box, (scale, scale), size, zoom)
    margins = np.rint((size - scale * np.array([box.length, box.height])) / 2)
    left, top = margins.clip(0, (np.array(size) - 1) // 2).astype(int).tolist()
    middle = cut[top : size[1] - top, left : size[0] - left]
    return np.minimum(cut / middle.max(initial=_FAINTEST_DIGIT), 1), to_picture


def _cut(grey: Array, line: Line, scale: tuple[float, float], size: tuple[int, int], zoom: int) -> tuple[Array, Array]:
    (across, down), (width, height) = scale, size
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
    scaled_size = max(1, round(columns * across)), max(1, round(rows * down))
    scaled = cv2.resize(region, scaled_size, interpolation=cv2.INTER_AREA if across < 1 else cv2.INTER_CUBIC)
    ink = _darkness(255 - scaled if line.light else scaled, zoom)

    origin, ratios = [[0, 0, left], [0, 0, top]], [[scaled_size[0] / columns], [scaled_size[1] / rows]]
    to_scaled = (to_picture - origin) * ratios
    if across == down and not line.angle:  # A shift by whole pixels does not blur the strokes a second time.
        shift = np.rint(to_scaled @ (width / 2, height / 2, 1) - (width / 2, height / 2))
        to_scaled = np.column_stack([np.eye(2), shift])
        to_picture = to_scaled / ratios + origin
    return warp(ink, to_scaled, size), to_picture


def _darkness(grey: Array, zoom: int) -> Array:
    """How much darker than the paper around it each pixel is, less the paper's own grain."""
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, _PAPER_KERNEL, iterations=zoom)
    # The floor keeps the noise of a black margin from counting as ink.
    darkness = cv2.divide(paper - grey, np.maximum(paper, max(1, int(paper.max()) // 2)), dtype=cv2.CV_32F)
    sample = darkness[::2, ::3].ravel()
    grain = np.partition(sample, len(sample) // 3)[len(sample) // 3]
    levelled: Array = np.maximum(darkness - grain, 0)
    return levelled
