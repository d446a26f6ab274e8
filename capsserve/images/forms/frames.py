"""Erase the boxes, comb fields and underlines around the writing."""

import cv2
import numpy as np

from ..planes import Array, disc
from .bars import find_bars
from .boxes import find_boxes
from .combs import find_comb
from .erasing import erase_lines
from .lines import SHORTEST, Line
from .underlines import find_dots, find_underlines

_MOST_SHAPES = 160  # Only the widest are looked at, which bounds the time that a noisy page takes.


def erase_frames(contrast: Array, faintest: float) -> Array:
    """`faintest` is the lowest contrast that is not noise."""
    threshold = max(faintest, 0.1 * float(contrast.max()))
    _, labels, stats, centres = cv2.connectedComponentsWithStats((contrast > threshold).view(np.uint8), connectivity=8)
    frames: list[Line] = []
    lone: list[Line] = []
    for label in (1 + np.argsort(-stats[1:, 2])[:_MOST_SHAPES]).tolist():
        left, top, width, height, _ = stats[label].tolist()
        if width >= SHORTEST:
            bars = find_bars(contrast, labels[top : top + height, left : left + width] == label, (left, top))
            boxes = find_boxes(contrast, bars)
            frame = boxes + [line for bar in bars for line in find_comb(contrast, bar, in_box=bar in boxes)]
            frames += frame
            lone += [bar for bar in bars if bar not in frame and bar.evenness > (0.7 if frame else 0.4)]
    lines = frames + find_underlines(contrast, frames, lone, threshold)
    if dots := find_dots(stats, centres):
        dotted = np.isin(labels, dots)
        contrast = contrast * ((cv2.dilate(dotted.view(np.uint8), disc(2)) == 0) | ((labels > 0) & ~dotted))
    return erase_lines(contrast, lines, faintest) if lines else contrast
