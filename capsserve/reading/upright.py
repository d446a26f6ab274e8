"""Which way up a page of several numbers is. Its likeliest lines vote, since one alone may read well either way."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..images.found import FoundLine, turned_round
from .columns import read_columns
from .context import Context
from .field import FoundPage, Layout
from .steps import Steps, together

_VOTERS = 24
_LONGEST_VOTER = 12  # In digit heights. Of a longer line, the middle votes.
_USUAL_LOG_ODDS = -3.0  # The reader gives these to a line that shows nothing. They count once, and not for each line.
_LOUDEST_VOTE = 4.0


def upright(page: FoundPage, context: Context) -> Steps[FoundPage]:
    if context.options.template:
        return page
    fields = list(page.fields)
    if len(lines := [field.found for field in fields if field.found]) < 2:
        return page
    voters = sorted(lines, key=lambda found: -found.number * min(3, found.line.length / found.line.height))[:_VOTERS]
    middles = (
        replace(found.line, length=min(found.line.length, _LONGEST_VOTER * found.line.height)) for found in voters
    )
    readings = yield from together(
        [read_columns(*voter, context.window) for voter in zip(voters, middles, strict=True)]
    )
    votes = (
        max(-_LOUDEST_VOTE, min(_LOUDEST_VOTE, _log_odds(each.upside_down) - _USUAL_LOG_ODDS)) for each in readings
    )
    if sum(found.number * vote for found, vote in zip(voters, votes, strict=True)) + 2 * _USUAL_LOG_ODDS <= 0:
        return page
    turned = iter(turned_round(lines))
    layouts = [field.layout for field in fields if field.layout]
    fields = [
        replace(field, found=_in_turned_cell(next(turned), layouts)) if field.found else field
        for field in fields
        if not field.layout
    ] + [
        replace(field, layout=field.layout._replace(found=field.layout.found.turned_round()))
        for field in reversed(fields)
        if field.layout
    ]
    return replace(page, fields=fields)


def _in_turned_cell(found: FoundLine, layouts: Sequence[Layout]) -> FoundLine:
    if found.cell is None:
        return found
    (table, row, column), (rows, columns) = found.cell, layouts[found.cell[0]].found.traces.shape
    return replace(found, cell=(len(layouts) - 1 - table, rows - 1 - row, columns - 1 - column))


def _log_odds(chance: float) -> float:
    return math.log((chance + 1e-9) / (1 - chance + 1e-9))
