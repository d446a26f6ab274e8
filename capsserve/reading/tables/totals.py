"""Find a table's totals by the fact that most of their sums hold, and let them settle its cells."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...images.planes import Array
from ..choices import Choices
from ..sums import Term, adding_up, flagged, holds, is_open
from .formats import Column

Place = tuple[int, int]
Sum = list[Place]  # The addends, and last their total.

_NEAR = 0.15  # As read, a sum misses its total by no more than this share of it, unless a first digit is wrong.
_MOST_TRIED = 4  # Runs of lines for each line of totals.
# How much less likely than this it must be that sums hold by chance: for the last line of a table, and for any other.
_CHANCE_AT_THE_END, _CHANCE_INSIDE = 1 / 20, 1 / 3000


def with_totals(
    numbers: Mapping[Place, Choices], formats: Sequence[Column], shape: Place
) -> tuple[dict[Place, Choices], list[Sum]]:
    cells, values = dict(numbers), np.full(shape, np.nan)
    for place, choices in cells.items():
        value = formats[place[1]].addend(choices[0].text or "")
        values[place] = np.nan if value is None else value

    def terms(places: Sum) -> list[Term]:
        return [Term(cells[place], formats[place[1]].addend) for place in places]

    places, sums = np.moveaxis(np.indices(shape), 0, -1), list[Sum]()
    # Totals stand under or after their addends, and less often before.
    for turned, turned_places in ((values, places), (values.T, places.swapaxes(0, 1))):
        for way in (1, -1):
            taken = -1
            for total, candidates in _candidates(turned[::way], turned_places[::way], only_last=way < 0):
                for start, needed, lines in candidates:
                    lines = [[place for place in line if place in cells] for line in lines]
                    if start > taken and _are_totals([terms(line) for line in lines], needed):
                        sums, taken = [*sums, *(line for line in lines if not _is_average(terms(line)))], total
                        break
    for line in sums:
        if settled := adding_up(terms(line)):
            cells.update(zip(line, settled, strict=True))
    for line in [line for line in sums if not (is_open(terms(line)) or holds(terms(line)))]:
        cells.update(zip(line, flagged(terms(line)), strict=True))
    return cells, sums


def _candidates(
    values: Array, places: Array, only_last: bool
) -> Iterator[tuple[int, list[tuple[int, float, list[Sum]]]]]:
    """Each row that may hold totals, with the first rows of the runs over it that come near them, the nearest first."""
    is_number = ~np.isnan(values)
    running, counts = (np.cumsum(np.pad(each, ((1, 0), (0, 0))), axis=0) for each in (np.nan_to_num(values), is_number))
    rows = np.flatnonzero(is_number.any(axis=1)).tolist()
    for total in rows[-1:] if only_last else rows[2:]:
        starts = [row for row in rows if row < total - 1]
        is_checked = is_number[total] & (counts[total] - counts[starts] > 1)
        miss = np.abs(running[total] - running[starts] - values[total])
        exact, near = ((is_checked & (miss <= slack)).sum(axis=1) for slack in (1e-6, _NEAR * np.abs(values[total])))
        is_last = total >= rows[-1] - (not only_last)
        tried = np.flatnonzero((2 * near > is_checked.sum(axis=1)) & (is_last | (exact > 0))).tolist()
        chance = (_CHANCE_AT_THE_END if is_last and not only_last else _CHANCE_INSIDE) / max(1, len(starts)) ** 0.5
        columns = np.flatnonzero(is_number[total]).tolist()
        yield (
            total,
            [
                (
                    starts[at],
                    chance,
                    [list(map(tuple, places[starts[at] : total + 1, each].tolist())) for each in columns],
                )
                for at in sorted(tried, key=lambda at: (-exact[at], -near[at]))[:_MOST_TRIED]
            ],
        )


def _are_totals(sums: Sequence[list[Term]], by_chance: float) -> bool:
    """Small numbers add up by chance, and so do the readings of many doubtful ones."""
    checked = [terms for terms in sums if len(terms) > 2 and not _is_average(terms)]
    holding, luck = 0, 1.0
    for terms in checked:
        if settled := adding_up(terms):
            digits = "".join(filter(str.isdigit, settled[-1][0].text or ""))
            changed = sum(term.choices[0].text != choices[0].text for term, choices in zip(terms, settled, strict=True))
            holding += 1
            luck *= min(1.0, 4**changed * (2 / (int(digits or 0) + 2)))
    return 2 * holding > len(checked) and luck * math.comb(len(checked), holding) < by_chance


def _is_average(terms: Sequence[Term]) -> bool:
    """A row of totals may have a mean in a column where a sum makes no sense, or its own number."""
    *addends, total = (term.values()[0] for term in terms)
    known = [each for each in addends if each is not None]
    return (
        total is not None
        and len(known) > 2
        and min(known) >= 0
        and min(known) <= total <= max(known) + 1 < sum(known) / 2
    )
