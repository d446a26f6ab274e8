"""Which way up a page of several numbers is. Its likeliest lines vote, since one alone may read well either way."""

import math
from dataclasses import replace

from ..images.found import turned_round
from .columns import read_columns
from .context import Context
from .field import Field, FoundPage
from .steps import Steps, together

_VOTERS = 24
_LONGEST_VOTER = 12  # In digit heights.
_USUAL_LOG_ODDS = -3.0  # The reader gives these to a line that shows nothing. They count once, and not for each line.
_LOUDEST_VOTE = 4.0


def upright(page: FoundPage, context: Context) -> Steps[FoundPage]:
    if context.options.template or len(fields := list(page.fields)) < 2:
        return page
    lines = [field.found for field in fields if field.found]
    short = [found for found in lines if found.line.length < _LONGEST_VOTER * found.line.height]
    voters = sorted(short, key=lambda found: -found.number * min(3, found.line.length / found.line.height))[:_VOTERS]
    readings = yield from together([read_columns(found, found.line, context.window, row=False) for found in voters])
    votes = (
        max(-_LOUDEST_VOTE, min(_LOUDEST_VOTE, _log_odds(each.upside_down) - _USUAL_LOG_ODDS)) for each in readings
    )
    if sum(found.number * vote for found, vote in zip(voters, votes, strict=True)) + 2 * _USUAL_LOG_ODDS <= 0:
        return page
    turned: list[Field] = [
        replace(field, found=found) for field, found in zip(fields, turned_round(lines), strict=True)
    ]
    return replace(page, fields=turned)


def _log_odds(chance: float) -> float:
    return math.log((chance + 1e-9) / (1 - chance + 1e-9))
