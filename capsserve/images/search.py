"""Search a picture for its writing: for every number on it, or for the one line that it is said to hold."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from .decode import Decoded
from .found import Found
from .line_maps import Detection, between
from .looks import Look, around, check_count, survey
from .rows import gap_between, joined, rows_of
from .settings import DIGIT_HEIGHT
from .tiles import Finder
from .views import Views

CLEARLY_WRITING = 0.65  # The finder gives real writing at least this chance, even a lone thin 1.
_LIKELY = 0.4  # Writing with a lower chance than this is not read, and only casts doubt on the answer.
MAYBE_A_NUMBER = 0.12  # On a page, writing with a lower chance of that is taken for words.
_SURE = 0.5
_LINKED = 0.12  # Pieces are one number if the finder gives every cell between them this chance of being on a line.
_PRINTED = 0.8
_MARGIN = 1.2  # Digit heights that are kept around a line.
# Gaps within one number, in digit heights: on a page, in a picture of one row, and where the caller expects one.
_PAGE_GAP, _ROW_GAP, _WIDEST_GAP = 0.45, 1.0, 6.0


class Search(NamedTuple):
    lines: list[Found]
    presence: float  # The chance that the picture holds any writing.
    missed: float  # The chance that it holds a number beside these lines.
    unread: float  # The chance that it holds writing too small to read.


def find_numbers(decoded: Decoded, finder: Finder) -> Search:
    """Whatever may be a number; or where nothing is, the likeliest other writing."""
    looks, views, presence, unread, unconfirmed = survey(decoded, finder)
    likely = [each.line for look in looks for each in look.detections if each.presence > _SURE]
    gap = _ROW_GAP if len(likely) < 16 and len(rows_of(likely)) < 2 else _PAGE_GAP
    looks = [replace(look, detections=joined(look.detections, functools.partial(_spaced, look, gap))) for look in looks]
    seen = [each for look in looks for each in look.detections]
    wanted = {each for each in seen if each.presence >= _LIKELY and each.number >= MAYBE_A_NUMBER}
    check_count(wanted)
    if not wanted and seen and (best := max(seen, key=_promise)).presence >= _LIKELY:
        wanted = {best}
    lines = [found for look in looks for found in _cut_out(look, wanted, views)]
    missed = 1 - (1 - unconfirmed) * math.prod(1 - each.number**2 for each in seen if each not in wanted)
    return Search(lines, presence, missed, unread)


def find_line(decoded: Decoded, finder: Finder) -> Search:
    """The top number, or where there is none, any other writing. Pieces that continue each other are one line."""
    looks, views, presence, unread, unconfirmed = survey(decoded, finder)
    seen = [(each, look) for look in looks for each in joined(look.detections, _continues)]
    if not seen:
        return Search([], presence, 0.0, unread)
    best = max(seen, key=lambda pair: _promise(pair[0]))
    numbers = [pair for pair in seen if pair[0].number > max(_SURE, 0.8 * best[0].number)]
    # Beside handwriting, a printed number is a part of the form.
    chosen, look = min(numbers, key=lambda pair: (pair[0].printed > _PRINTED, pair[0].line.y), default=best)
    if chosen.presence < _LIKELY:
        return Search([], presence, 0.0, unread)
    rivals = [each for each, _ in seen if each is not chosen and each.printed <= max(_PRINTED, chosen.printed)]
    lines = _cut_out(replace(look, detections=[chosen]), {chosen}, views)
    return Search(lines, presence, max([unconfirmed, *(each.number for each in rivals)]), unread)


def _promise(detection: Detection) -> float:
    return detection.presence + 2 * detection.number


def _alike(first: Detection, second: Detection) -> bool:
    heights = first.line.height, second.line.height
    return min(heights) > 0.5 * max(heights) and abs(first.printed - second.printed) < _PRINTED


def _continues(first: Detection, second: Detection) -> bool:
    widest = _WIDEST_GAP if min(first.number, second.number) > _SURE else _ROW_GAP / 2
    return _alike(first, second) and gap_between(first.line, second.line) < widest


def _spaced(look: Look, widest: float, first: Detection, second: Detection) -> bool:
    """Whether these are the parts of one number, with a space and no wall between them."""
    gap = gap_between(first.line, second.line)
    if not _alike(first, second) or gap > _WIDEST_GAP / 2:
        return False
    wall, link = between(look.maps, look.ink.inward(first.line), look.ink.inward(second.line))
    return wall < _SURE and (gap < widest or link > _LINKED)


def _cut_out(look: Look, wanted: set[Detection], views: Views) -> list[Found]:
    """The wanted lines of a look. They share one patch where that takes less memory than one for each."""
    lines = [each.line for each in look.detections if each in wanted]
    if not lines:
        return []
    scale = 2 * DIGIT_HEIGHT / sorted(line.height for line in lines)[len(lines) // 4]
    box = around(lines, _MARGIN)
    shared = views.patch(box, scale, look.ink.angle, exactly=False), look.ink
    is_sparse = len(lines) > 1 and sum(math.prod(line.box(_MARGIN)[2:]) for line in lines) < math.prod(box[2:])
    found = []
    for each, room in zip(look.detections, _rooms(look.detections), strict=True):
        if each in wanted:
            patch, ink = (part.around(each.line, _MARGIN) if is_sparse else part for part in shared)
            found.append(Found(patch, patch.inward(each.line), ink, each.presence, each.number, each.printed, room))
    return found


def _rooms(detections: Sequence[Detection]) -> list[tuple[float, float]]:
    """Neighbours share the gap between them."""
    before, after = [math.inf] * len(detections), [math.inf] * len(detections)
    firm = [index for index, each in enumerate(detections) if each.presence >= _LIKELY]
    for row in rows_of([detections[index].line for index in firm]):
        for one, other in pairwise(firm[place] for place in row):
            after[one] = before[other] = max(0, gap_between(detections[one].line, detections[other].line) / 2)
    return list(zip(before, after, strict=True))
