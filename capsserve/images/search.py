"""Search a picture for its writing: for every number on it, or for the one line that it is said to hold."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .cells import FoundTable, Placed, in_tables
from .cutting import Seen, cut_out
from .decode import Decoded
from .found import Cell, FoundLine
from .line_maps import LIKELY, MAYBE_A_NUMBER, PRINTED, Detection, between, promise
from .looks import Look, check_count, may_be_a_table, survey
from .overlays import survey_in_colour
from .rows import alike, gap_between, joined, joined_in_field, rows_of
from .settings import TILE
from .tiles import Finder, detail_of

CLEARLY_WRITING = 0.65  # The finder gives real writing at least this chance, even a lone thin 1.
_SURE = 0.5
_LINKED = 0.12  # Pieces are one number if the finder gives every cell between them this chance of being on a line.
# Gaps within one number, in digit heights: on a page, in a picture of one row, and where the finder links them.
_PAGE_GAP, _ROW_GAP, _LINKED_GAP = 0.45, 1.0, 3.0
_BLANK_SIDE = 900
_FAINTEST_PRINT, _MOST_DUST = 0.2, 6e-4  # Shares of the paper's brightness, and of a blank page.


class Search(NamedTuple):
    lines: list[FoundLine]
    presence: float  # The chance that the picture holds any writing.
    missed: float  # The chance that it holds a number beside these lines.
    unread: float  # The chance that it holds writing too small to read.
    tables: Sequence[FoundTable] = ()


def find_numbers(decoded: Decoded, finder: Finder) -> Search:
    """Whatever may be a number; or where nothing is, the likeliest other writing."""
    sight = survey_in_colour(decoded, finder, "tables")
    likely = [each.line for look in sight.looks for each in look.detections if each.presence > _SURE]
    gap = _ROW_GAP if len(likely) < 16 and len(rows_of(likely)) < 2 else _PAGE_GAP
    seen: Seen = {
        each: look for look in sight.looks for each in joined(look.detections, functools.partial(_spaced, look, gap))
    }
    is_page = may_be_a_table(list(seen), decoded.size)
    seen, cells, disputed, tables = in_tables(seen, sight.main_look) if is_page else Placed(seen, {}, set(), [])
    wanted = [each for each in seen if each.presence >= LIKELY and each.number >= MAYBE_A_NUMBER]
    check_count(wanted)
    if not wanted and seen and (best := max(seen, key=promise)).presence >= LIKELY:
        wanted = [best]
    found = cut_out(seen, wanted, sight.views)
    left_out = [each for each in seen if each not in found]
    _note_left_out(left_out, cells, tables)
    lines = [
        replace(line, cell=cells[each], is_disputed=each in disputed) if each in cells else line
        for each, line in found.items()
    ]
    missed = 1 - (1 - sight.overlooked) * math.prod(1 - each.number**2 for each in left_out)
    return Search(lines, sight.presence, missed, sight.unread, tables)


def find_line(decoded: Decoded, finder: Finder) -> Search:
    """The top number, or where there is none, any other writing. Pieces that continue each other are one line."""
    sight = survey_in_colour(decoded, finder)
    seen = joined_in_field({each: look for look in sight.looks for each in look.detections})
    if not seen:
        return Search([], sight.presence, 0.0, sight.unread)
    best = max(seen, key=promise)
    numbers = [each for each in seen if each.number > max(_SURE, 0.8 * best.number)]
    # Beside handwriting, a printed number is a part of the form.
    chosen = min(numbers, key=lambda each: (each.printed > PRINTED, each.line.y), default=best)
    if chosen.presence < LIKELY:
        return Search([], sight.presence, 0.0, sight.unread)
    rivals = [each.number for each in seen if each is not chosen and each.printed <= max(PRINTED, chosen.printed)]
    line = cut_out({chosen: seen[chosen]}, [chosen], sight.views)[chosen]
    return Search([line], sight.presence, max([sight.overlooked, *rivals]), sight.unread)


def is_blank(decoded: Decoded, finder: Finder) -> bool:
    """Whether nothing is written or printed on a page. Dust, punched holes and what shows through do not count."""
    grey = decoded.view(_BLANK_SIDE, grey=True)
    rim = min(grey.shape) // 25
    marked = detail_of(grey[rim : len(grey) - rim, rim : grey.shape[1] - rim]) > _FAINTEST_PRINT * np.median(grey)
    return min(decoded.size) > TILE and marked.mean() < _MOST_DUST and survey(decoded, finder).presence < LIKELY


def _spaced(look: Look, widest: float, first: Detection, second: Detection) -> bool:
    """Whether these are the parts of one number, with a space and no wall between them."""
    gap = gap_between(first.line, second.line)
    if not alike(first, second) or gap > _LINKED_GAP:
        return False
    wall, link = between(look.maps, look.ink.inward(first.line), look.ink.inward(second.line))
    return wall < _SURE and (gap < widest or link > _LINKED)


def _note_left_out(lines: Sequence[Detection], cells: dict[Detection, Cell], tables: Sequence[FoundTable]) -> None:
    for line in filter(cells.__contains__, lines):
        table, place = tables[cells[line][0]], cells[line][1:]
        table.has_words[place] |= line.presence >= LIKELY
        table.traces[place] = max(table.traces[place], line.number if line.presence >= LIKELY else line.presence**2)
