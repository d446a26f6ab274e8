"""Search a picture for its line of writing: at a glance, then more finely if that shows nothing, then close up."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .decode import Decoded
from .found import Found, Patch
from .line_maps import Detection, lines_in
from .planes import Array, Box, resized
from .settings import DIGIT_HEIGHT, MOST_ENLARGED, TILE
from .tiles import Finder, look_at

_FIRST_DECODING = 448  # A longer side that serves every look, unless the writing is under 4% of it.
_LOWEST_STRIP = 32  # A strip is seen at least this high, in several tiles.
_LONGEST_VIEW = 14 * TILE
_FINER, _FINEST = 3, 5  # The second brings 1.2% of the picture's longer side to the 8 pixels that the finder needs.
_SMALL, _CLOSE_UP = 11, 20  # Digits lower than the first are looked at again at the height of the second.
_SURE = 0.5
_LIKELY = 0.4  # Writing with a lower chance than this is not read, and only casts doubt on an empty answer.
_LOWEST_DIGIT = 7  # Nor is writing of fewer pixels than this, at which two specks look like a 4.
CLEARLY_WRITING = 0.65  # The finder gives real writing at least this chance, even a lone thin 1.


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
    finer, finest = (min(zoom * scale, 1, _LONGEST_VIEW / 2 / longer) for zoom in (_FINER, _FINEST))
    # Of large writing a finer look would see only pieces, and a piece of a letter is a 1.
    large = any(each.presence > CLEARLY_WRITING and each.line.height * _FINER > longer for each in look.detections)
    if finer > 1.4 * scale and not large and all(each.number < _SURE for each in look.detections):
        second = _look(views.patch(whole, finer), finder)
        if _best_chance(second) > _best_chance(look):
            look, scale = second, finer
    if finest > 1.2 * finer and all(each.presence < CLEARLY_WRITING for each in look.detections):
        third = _look(views.patch(whole, finest), finder)
        # Larger marks have had their chance, and so close up the back of a page looks like its front.
        third = third._replace(detections=[each for each in third.detections if each.line.height * finer < _SMALL])
        if third.detections and _best_chance(third) > _best_chance(look):
            look, scale = third, finest
    if not look.detections:
        return Search(None, look.presence)

    chosen, rival = _choose(look.detections)
    line = chosen.line
    closer = min(_CLOSE_UP / line.height, MOST_ENLARGED, _LONGEST_VIEW / 2 / line.length)
    if line.height * scale < _SMALL and closer > 1.3 * scale:
        close_up = _look(views.patch(line.box(2.6), closer), finder)
        if not close_up.detections:
            return Search(None, max(close_up.presence, chosen.presence / 2))
        look, (chosen, near_rival) = close_up, _choose(close_up.detections)
        line, rival = chosen.line, max(rival, near_rival)
    if chosen.presence < _LIKELY or line.height < _LOWEST_DIGIT:
        return Search(None, chosen.presence)
    patch = views.patch(line.box(1.2), 2 * DIGIT_HEIGHT / line.height, exactly=False)
    return Search(Found(patch, patch.inward(line), look.ink, chosen.presence, rival), chosen.presence)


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
        pixels = np.ascontiguousarray(self._grey[top : max(top + 1, bottom), left : max(left + 1, right)])
        wide, high = pixels.shape[1] / across, len(pixels) / down
        if exactly or across > 2 * scale:
            pixels = resized(pixels, (max(1, round(wide * scale)), max(1, round(high * scale))))
        return Patch(pixels, left / across, top / down, wide / pixels.shape[1], high / len(pixels))


def _look(patch: Patch, finder: Finder) -> _Look:
    ink, maps = look_at(patch.pixels, finder)
    detections = [replace(each, line=patch.outward(each.line)) for each in lines_in(maps)]
    return _Look(detections, replace(patch, pixels=(ink * 255).astype(np.uint8)), float(maps[0].max()))


def _best_chance(look: _Look) -> float:
    return max((each.presence + each.number for each in look.detections), default=look.presence)


def _choose(detections: list[Detection]) -> tuple[Detection, float]:
    """The line to read, and the chance that another is a number too."""
    best = max(detections, key=lambda each: each.presence + 2 * each.number)
    numbers = [each for each in detections if each.number > max(_SURE, 0.8 * best.number)]
    chosen = min(numbers, key=lambda each: each.line.y, default=best)
    return chosen, max((each.number for each in detections if each is not chosen), default=0.0)
