"""The notaries' digits, cut out of their numbers, for the generator to write with."""

from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from capsserve.images.crops import cut_line
from capsserve.images.planes import Array, bounds, window
from capsserve.images.settings import COLUMN_WIDTH, DIGIT_HEIGHT, LINE_HEIGHT, STRETCH, WINDOW
from capsserve.model import LINE_READER, Model
from capsserve.reading.alphabet import DIGITS
from capsserve.reading.windows import cut_windows

from .real_lines import LabelledLine
from .synthetic.sources import Collection

_ZOOM, _SIDE = 2, 64
_FAINTEST_STROKE = 0.2
_SLACK = 0.2 * _ZOOM * DIGIT_HEIGHT  # A stroke that leaves a digit's box by more is joined to a neighbour or a rule.


def glyph_collection(pages: Mapping[int, Sequence[LabelledLine]]) -> Collection:
    """Each page counts as a writer. The shipped reader says where the digits are, in the lines that it reads right."""
    reader = Model(LINE_READER, device="cpu", threads=1)
    glyphs = [(*glyph, page) for page, lines in pages.items() for line in lines for glyph in _glyphs(line, reader)]
    return Collection(
        dict(zip(("images", "labels", "writers"), map(np.array, zip(*glyphs, strict=True)), strict=True)), "train"
    )


def _glyphs(labelled: LabelledLine, reader: Model) -> Iterator[tuple[Array, str]]:
    outputs = reader.run(cut_windows(cut_line(labelled.patch, labelled.line)[0], WINDOW)[:1])
    path = outputs["scores"][0].argmax(axis=1)
    columns = np.flatnonzero((np.diff(path, prepend=-1) != 0) & (path < len(DIGITS))).tolist()
    if [DIGITS[path[column]] for column in columns] != [each for each in labelled.text if each in DIGITS]:
        return
    ink = cut_line(labelled.patch, labelled.line, _ZOOM)[0]
    _, strokes, stats, centres = cv2.connectedComponentsWithStats((ink > _FAINTEST_STROKE).view(np.uint8))
    for column in columns:
        origin = [(column + 0.5) * COLUMN_WIDTH] * 2 + [LINE_HEIGHT / 2] * 2
        left, right, top, bottom = box = _ZOOM * (outputs["poses"][0, column, :4] * LINE_HEIGHT + origin)
        inside = (left < centres[:, 0]) & (centres[:, 0] < right) & (top < centres[:, 1]) & (centres[:, 1] < bottom)
        own = (inside & (stats[:, cv2.CC_STAT_AREA] > 25) & (np.arange(len(stats)) > 0))[strokes]
        x, y, width, height = bounds(own)
        if np.abs(box - (x, x + width, y, y + height)).max() < _SLACK and y > 0 and y + height < len(ink):
            digit = (ink * cv2.dilate(own.view(np.uint8), np.ones((3, 3), np.uint8)))[window((x, y, width, height))]
            digit = cv2.resize(digit, (min(_SIDE, max(1, round(width / STRETCH))), height))
            scan = np.zeros((_SIDE, _SIDE), np.uint8)
            scan[:height, : digit.shape[1]] = 255 * np.minimum(1.4 * digit / digit.max(), 1)
            yield scan, DIGITS[path[column]]
