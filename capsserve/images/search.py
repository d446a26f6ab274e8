"""Search a picture for its line of writing: at a glance, then more finely if that shows nothing, then close up."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from .decode import Decoded
from .line_maps import Candidate, lines_in
from .lines import Line
from .planes import Array, Box, grey_of
from .settings import DIGIT_HEIGHT, TILE
from .tiles import Finder, look_at

_FIRST_DECODING = 768  # A longer side that serves every look, unless the writing is very small.
_LOWEST_STRIP = 32  # A strip is seen at least this high, in several tiles.
_LONGEST_VIEW = 14 * TILE
_FINER = 3  # Brings writing of 1.2% of the picture's side up to a size that the finder sees.
_SMALL, _CLOSE_UP = 11, 20  # Digits lower than the first are looked at again at the height of the second.
_MOST_ENLARGED = 2.5
_SURE = 0.5
_LIKELY = 0.4  # Writing with a lower chance than this is not read, and only casts doubt on an empty answer.
_LOWEST_DIGIT = 5  # Nor is writing of fewer pixels than this.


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
        return _mapped(line, self.to_picture)

    def inward(self, line: Line) -> Line:
        return _mapped(line, np.linalg.inv(self.to_picture))


@dataclass(frozen=True)
class Found:
    patch: Patch  # The line's surroundings, finely enough to read.
    line: Line  # In the patch.
    ink: Patch  # The finder's chances of ink, from 0 to 255.
    presence: float  # The chance that this is writing.
    rival: float  # The chance that there is another number.


class Search(NamedTuple):
    found: Found | None
    presence: float  # The chance that the picture holds any writing.


class _Look(NamedTuple):
    candidates: list[Candidate]  # In the picture's pixels.
    ink: Patch
    presence: float


def search(decoded: Decoded, finder: Finder) -> Search:
    """Of several numbers the top one is taken; where there is none, any other writing."""
    views = _Views(decoded)
    whole, longer = (0, 0, *decoded.size), max(decoded.size)
    scale = min(max(TILE / longer, _LOWEST_STRIP / min(decoded.size)), _LONGEST_VIEW / longer)
    look = _look(views.patch(whole, scale), finder)
    finer = min(_FINER * scale, 1, _LONGEST_VIEW / 2 / longer)
    if finer > 1.4 * scale and all(each.number < _SURE for each in look.candidates):
        second = _look(views.patch(whole, finer), finder)
        if _best_chance(second) > _best_chance(look):
            look, scale = second, finer
    if not look.candidates:
        return Search(None, look.presence)

    chosen, rival = _choose(look.candidates)
    line = chosen.line
    closer = min(_CLOSE_UP / line.height, _MOST_ENLARGED, _LONGEST_VIEW / 2 / line.length)
    if line.height * scale < _SMALL and closer > 1.3 * scale:
        close_up = _look(views.patch(_around(line, 2.6), closer), finder)
        if not close_up.candidates:
            return Search(None, max(close_up.presence, chosen.presence / 2))
        look, (chosen, near_rival) = close_up, _choose(close_up.candidates)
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
        self._grey = grey_of(decoded.view(_FIRST_DECODING))

    def patch(self, box: Box, scale: float, exactly: bool = True) -> Patch:
        """Unless `exactly`, the picture's own pixels are kept where there are not many more of them than asked for."""
        width, height = self._decoded.size
        side = min(1, scale if exactly else 0.6 * scale) * max(width, height)
        if max(self._grey.shape) < 0.9 * side:
            self._grey = grey_of(self._decoded.view(math.ceil(side)))
        rows, columns = self._grey.shape
        across, down = columns / width, rows / height
        left, top = min(max(0, int(box[0] * across)), columns - 1), min(max(0, int(box[1] * down)), rows - 1)
        right, bottom = math.ceil((box[0] + box[2]) * across), math.ceil((box[1] + box[3]) * down)
        pixels = self._grey[top : max(top + 1, bottom), left : max(left + 1, right)]
        region = left / across, top / down, pixels.shape[1] / across, len(pixels) / down
        if exactly or across > 2 * scale:
            size = max(1, round(region[2] * scale)), max(1, round(region[3] * scale))
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < across else cv2.INTER_CUBIC)
        return Patch(np.ascontiguousarray(pixels), region)


def _look(patch: Patch, finder: Finder) -> _Look:
    ink, maps = look_at(patch.pixels, finder)
    candidates = [replace(each, line=patch.outward(each.line)) for each in lines_in(maps)]
    return _Look(candidates, Patch((ink * 255).astype(np.uint8), patch.region), float(maps[0].max()))


def _best_chance(look: _Look) -> float:
    return max((each.presence + each.number for each in look.candidates), default=look.presence)


def _choose(candidates: list[Candidate]) -> tuple[Candidate, float]:
    """The line to read, and the chance that another is a number too."""
    best = max(candidates, key=lambda each: each.presence + 2 * each.number)
    numbers = [each for each in candidates if each.number > max(_SURE, 0.8 * best.number)]
    chosen = min(numbers, key=lambda each: each.line.y, default=best)
    return chosen, max((each.number for each in candidates if each is not chosen), default=0.0)


def _around(line: Line, margin: float) -> Box:
    """With `margin` digit heights on every side."""
    reach = line.length / 2 + margin * line.height
    half_height = (0.5 + margin) * line.height + reach * abs(math.sin(line.angle))
    return (
        math.floor(line.x - reach),
        math.floor(line.y - half_height),
        math.ceil(2 * reach),
        math.ceil(2 * half_height),
    )


def _mapped(line: Line, matrix: Array) -> Line:
    (across, _, left), (_, down, top), _ = matrix.tolist()
    angle = math.atan2(math.sin(line.angle) * down, math.cos(line.angle) * across)
    return Line(
        line.x * across + left, line.y * down + top, line.length * across, line.height * down, angle, line.light
    )
