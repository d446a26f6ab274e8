"""Which way up a page of several numbers is. Its likeliest lines vote, since one alone may read well either way."""

from collections.abc import Sequence
from dataclasses import replace

from ..images.found import FoundLine, turned_round
from .columns import USUAL_LOG_ODDS, read_columns
from .context import Context
from .field import FoundPage, Layout
from .steps import Steps, together

_VOTERS = 24
_FIRST_VOTERS, _CLEARLY_UPRIGHT = 6, -12.0  # If these agree, and their votes add up to this, no others are asked.
_LONGEST_VOTER = 12  # In digit heights. Of a longer line, the middle votes.
_LOUDEST_VOTE = 4.0


def upright(page: FoundPage, context: Context) -> Steps[FoundPage]:
    if context.options.template:
        return page
    fields = list(page.fields)
    if len(lines := [field.found for field in fields if field.found]) < 2:
        return page
    voters = sorted(lines, key=lambda found: -found.number * min(3, found.line.length / found.line.height))[:_VOTERS]
    votes = yield from together([_vote(found, context) for found in voters[:_FIRST_VOTERS]])
    if max(votes) > 0 or sum(votes) > _CLEARLY_UPRIGHT:
        votes += yield from together([_vote(found, context) for found in voters[_FIRST_VOTERS:]])
    if sum(votes) + 2 * USUAL_LOG_ODDS <= 0:  # They count for the page, and not for each line.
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


def _vote(found: FoundLine, context: Context) -> Steps[float]:
    """Above 0 for upside down."""
    middle = replace(found.line, length=min(found.line.length, _LONGEST_VOTER * found.line.height))
    columns = yield from read_columns(found, middle, context.window)
    return found.number * max(-_LOUDEST_VOTE, min(_LOUDEST_VOTE, columns.upside_down_log_odds - USUAL_LOG_ODDS))


def _in_turned_cell(found: FoundLine, layouts: Sequence[Layout]) -> FoundLine:
    if found.cell is None:
        return found
    (table, row, column), (rows, columns) = found.cell, layouts[found.cell[0]].found.traces.shape
    return replace(found, cell=(len(layouts) - 1 - table, rows - 1 - row, columns - 1 - column))
