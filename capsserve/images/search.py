"""Search a picture for its line of writing: at a glance, then more finely if that shows nothing, then close up."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from .crops import Line
from .decode import Decoded
from .line_maps import Detection, lines_in
from .planes import Array, Box, bounds, resized, warp
from .settings import DIGIT_HEIGHT, MOST_ENLARGED, TILE
from .tiles import Finder, look_at

_FIRST_DECODING = 448  # A longer side that serves every look, unless the writing is under 4% of it.
_LOWEST_STRIP = 32  # A strip is seen at least this high, in several tiles.
_LONGEST_VIEW = 14 * TILE
_FINER = 3  # Brings writing of 1.2% of the picture's side up to a size that the finder sees.
_SMALL, _CLOSE_UP = 11, 20  # Digits lower than the first are looked at again at the height of the second.
_SURE = 0.5
_LIKELY = 0.4  # Writing with a lower chance than this is not read, and only casts doubt on an empty answer.
_LOWEST_DIGIT = 5  # Nor is writing of fewer pixels than this.
_FAINTEST_INK = 26  # Of 255, in the finder's mask.
_APART = 0.25  # Of its height: a gap that no single digit has.
_WIDE = 0.8  # Writing of this width to its height may be more than one digit.
CLEARLY_WRITING = 0.65  # The finder gives real writing at least this chance, even a lone thin 1.


@dataclass(frozen=True)
class Patch:
    """A part of the upright picture, in grey and at some scale."""

    pixels: Array
    region: tuple[float, float, float, float]  # x, y, width and height in the picture.

    @property
    def to_picture(self) -> Array:
        x, y, width, height = self.region
        return np.array([[width / self.pixels.shape[1], 0, x], [0, height / len(self.pixels), y], [0, 0, 1]])

    def outward(self, line: Line) -> Line:
        """A line of this patch, in the picture."""
        x, y, width, height = self.region
        return _mapped(line, width / self.pixels.shape[1], height / len(self.pixels), x, y)

    def inward(self, line: Line) -> Line:
        x, y, width, height = self.region
        across, down = self.pixels.shape[1] / width, len(self.pixels) / height
        return _mapped(line, across, down, -x * across, -y * down)


@dataclass(frozen=True)
class Found:
    patch: Patch  # The line's surroundings, finely enough to read.
    line: Line  # In the patch.
    ink: Patch  # The finder's chances of ink, from 0 to 255.
    presence: float  # The chance that this is writing.
    rival: float  # The chance that there is another number.

    def ink_box(self) -> tuple[Line, bool]:
        """The upright box of the line's strokes, in the patch, and whether it has room for a second character."""
        line = self.ink.inward(self.patch.outward(self.line))
        own = self._strokes()
        x, y, width, height = bounds(own)
        if max(width, height) < line.height / 2:
            return replace(self.line, angle=0), True
        box = Line(x + width / 2, y + height / 2, width, height, 0, line.light)
        crowded = width > _WIDE * height or not own[:, x : x + width].any(axis=0).all()
        return self.patch.inward(self.ink.outward(box)), crowded

    def has_neighbours(self) -> bool:
        """Whether strokes as high as a small digit stand well apart, side by side."""
        own = self._strokes()
        height = bounds(own)[3]
        columns = np.flatnonzero(own.any(axis=0))
        groups = np.split(columns, np.flatnonzero(np.diff(columns) > _APART * height) + 1)
        return (
            sum(bounds(np.ascontiguousarray(own[:, group]))[3] > _APART * height for group in groups if len(group)) > 1
        )

    def _strokes(self) -> Array:
        """The mask of the strokes that reach into the line."""
        line = self.ink.inward(self.patch.outward(self.line))
        near, far = (
            np.s_[max(0, y) : max(0, y + height), max(0, x) : max(0, x + width)]
            for x, y, width, height in (_around(line, 0.1), _around(line, 0.8))
        )
        written = np.zeros_like(self.ink.pixels)
        written[far] = self.ink.pixels[far] > max(_FAINTEST_INK, self.ink.pixels[near].max(initial=0) // 3)
        count, numbered = cv2.connectedComponents(written)
        strokes, touched = np.asarray(numbered, np.int32), np.zeros(count, bool)
        touched[strokes[near]], touched[0] = True, False
        return touched.take(strokes)

    def clean(self, cut: Array, to_patch: Array) -> Array:
        """A levelled cut of the patch, without what the finder takes for paper or print."""
        to_mask = np.linalg.inv(self.ink.to_picture) @ self.patch.to_picture @ np.vstack([to_patch, (0, 0, 1)])
        mask = cv2.dilate(warp(self.ink.pixels, to_mask[:2], (cut.shape[1], len(cut))), np.ones((3, 3), np.uint8))
        cleaned: Array = cut * ((mask - np.float32(_FAINTEST_INK)) / 64).clip(0, 1)
        return cleaned


class Search(NamedTuple):
    found: Found | None
    presence: float  # The chance that the picture holds any writing.


class _Look(NamedTuple):
    detections: list[Detection]  # In the picture's pixels.
    ink: Patch
    presence: float


def search(decoded: Decoded, finder: Finder) -> Search:
    """Find the line to read: the top number, or where there is none, any other writing."""
    views = _Views(decoded)
    whole, longer = (0, 0, *decoded.size), max(decoded.size)
    scale = min(max(min(TILE / longer, MOST_ENLARGED), _LOWEST_STRIP / min(decoded.size)), _LONGEST_VIEW / longer)
    look = _look(views.patch(whole, scale), finder)
    finer = min(_FINER * scale, 1, _LONGEST_VIEW / 2 / longer)
    # Of large writing a finer look would see only pieces, and a piece of a letter is a 1.
    large = any(each.presence > CLEARLY_WRITING and each.line.height * _FINER > longer for each in look.detections)
    if finer > 1.4 * scale and not large and all(each.number < _SURE for each in look.detections):
        second = _look(views.patch(whole, finer), finder)
        if _best_chance(second) > _best_chance(look):
            look, scale = second, finer
    if not look.detections:
        return Search(None, look.presence)

    chosen, rival = _choose(look.detections)
    line = chosen.line
    closer = min(_CLOSE_UP / line.height, MOST_ENLARGED, _LONGEST_VIEW / 2 / line.length)
    if line.height * scale < _SMALL and closer > 1.3 * scale:
        close_up = _look(views.patch(_around(line, 2.6), closer), finder)
        if not close_up.detections:
            return Search(None, max(close_up.presence, chosen.presence / 2))
        look, (chosen, near_rival) = close_up, _choose(close_up.detections)
        line, rival = chosen.line, max(rival, near_rival)
    if chosen.presence < _LIKELY or line.height < _LOWEST_DIGIT:
        return Search(None, chosen.presence)
    patch = views.patch(_around(line, 1.2), 2 * DIGIT_HEIGHT / line.height, exactly=False)
    return Search(Found(patch, patch.inward(line), look.ink, chosen.presence, rival), chosen.presence)


def glance(decoded: Decoded) -> Array:
    """The whole picture at the size of one tile."""
    return _Views(decoded).patch((0, 0, *decoded.size), TILE / max(decoded.size)).pixels


class _Views:
    """Decodes no more finely, and no more often, than the looks need."""

    def __init__(self, decoded: Decoded) -> None:
        self._decoded = decoded
        self._grey: Array = decoded.view(_FIRST_DECODING, grey=True)

    def patch(self, box: Box, scale: float, exactly: bool = True) -> Patch:
        """Cut out a box at `scale`. Unless `exactly`, the picture's own pixels are kept if not many more."""
        width, height = self._decoded.size
        side = min(1, scale if exactly else 0.6 * scale) * max(width, height)
        if max(self._grey.shape) < 0.9 * side:
            self._grey = self._decoded.view(math.ceil(side), grey=True)
        rows, columns = self._grey.shape
        across, down = columns / width, rows / height
        left, top = min(max(0, int(box[0] * across)), columns - 1), min(max(0, int(box[1] * down)), rows - 1)
        right, bottom = math.ceil((box[0] + box[2]) * across), math.ceil((box[1] + box[3]) * down)
        pixels = self._grey[top : max(top + 1, bottom), left : max(left + 1, right)]
        region = left / across, top / down, pixels.shape[1] / across, len(pixels) / down
        if exactly or across > 2 * scale:
            pixels = resized(pixels, (max(1, round(region[2] * scale)), max(1, round(region[3] * scale))))
        return Patch(np.ascontiguousarray(pixels), region)


def _look(patch: Patch, finder: Finder) -> _Look:
    ink, maps = look_at(patch.pixels, finder)
    detections = [replace(each, line=patch.outward(each.line)) for each in lines_in(maps)]
    return _Look(detections, Patch((ink * 255).astype(np.uint8), patch.region), float(maps[0].max()))


def _best_chance(look: _Look) -> float:
    return max((each.presence + each.number for each in look.detections), default=look.presence)


def _choose(detections: list[Detection]) -> tuple[Detection, float]:
    """The line to read, and the chance that another is a number too."""
    best = max(detections, key=lambda each: each.presence + 2 * each.number)
    numbers = [each for each in detections if each.number > max(_SURE, 0.8 * best.number)]
    chosen = min(numbers, key=lambda each: each.line.y, default=best)
    return chosen, max((each.number for each in detections if each is not chosen), default=0.0)


def _around(line: Line, margin: float) -> Box:
    """The line's box, with `margin` digit heights on every side."""
    reach = line.length / 2 + margin * line.height
    half_height = (0.5 + margin) * line.height + reach * abs(math.sin(line.angle))
    return (
        math.floor(line.x - reach),
        math.floor(line.y - half_height),
        math.ceil(2 * reach),
        math.ceil(2 * half_height),
    )


def _mapped(line: Line, across: float, down: float, left: float, top: float) -> Line:
    angle = math.atan2(math.sin(line.angle) * down, math.cos(line.angle) * across)
    return Line(
        line.x * across + left, line.y * down + top, line.length * across, line.height * down, angle, line.light
    )
