"""Numbers that should add up: the likeliest readings that do, and the cells to look at where none do."""

import heapq
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

from ..images.notices import SUM_MISMATCH
from .choices import Choices, chances_of, doubted, with_chances

# The chance that a writer arrives at one particular wrong total. Readings that add up must be likelier than that.
_WRONG_ON_PAPER = 7e-3
_JUST_THE_ONE = 0.02  # The chance that a reading which nobody came upon is the one that would make the sum hold.
_BEAM = 300
_NEGLIGIBLE = _WRONG_ON_PAPER / 100  # Of the likeliest reading's chance.
_SUSPECT = 0.2  # An addend with this share of a broken sum's doubt, and any to speak of, is one to look at.
_LEAST_DOUBT = 0.02


class Term(NamedTuple):
    choices: Choices
    value_of: Callable[[str], Decimal | None]  # None for a text that is no number.

    def values(self) -> list[Decimal | None]:
        """An empty cell adds nothing."""
        return [None if each.error else self.value_of(each.text) if each.text else Decimal(0) for each in self.choices]


class _Path(NamedTuple):
    chance: float
    balance: Decimal
    picks: tuple[int, ...]


def adding_up(terms: Sequence[Term]) -> list[Choices] | None:
    """The last term is the total of the others. None if it is likelier wrong on the paper than misread."""
    options = [
        [
            (pick, chance, -value if place == len(terms) else value)
            for pick, (chance, value) in enumerate(zip(chances_of(term.choices), term.values(), strict=True))
            if value is not None
        ]
        for place, term in enumerate(terms, 1)
    ]
    if not all(options):
        return None
    spans = [(min(value for *_, value in own), max(value for *_, value in own)) for own in options]
    least, most = (sum(ends) for ends in zip(*spans, strict=True))  # That the terms still to come can add.
    paths, likeliest = [_Path(1.0, Decimal(0), ())], 1.0
    for own, (lowest, highest) in zip(options, spans, strict=True):
        least, most = least - lowest, most - highest
        likeliest *= max(chance for _, chance, _ in own)
        longer = [
            _Path(both, balance, (*path.picks, pick))
            for path in paths
            for pick, chance, value in own
            if (both := path.chance * chance) > _NEGLIGIBLE * likeliest
            and least <= -(balance := path.balance + value) <= most
        ]
        paths = heapq.nlargest(_BEAM, longer) if len(longer) > _BEAM else longer
    if not (holding := sorted(paths, reverse=True)):
        return None
    unseen = sum(max(0.0, 1 - sum(chances_of(term.choices))) for term in terms)
    # In a long column hardly any reading is wholly right, so the odds are taken against the likeliest of them.
    otherwise = (_WRONG_ON_PAPER + _JUST_THE_ONE * min(1.0, unseen)) * likeliest
    if holding[0].chance <= otherwise:
        return None
    total = otherwise + sum(path.chance for path in holding)
    settled = []
    for place, term in enumerate(terms):
        chances = [otherwise * chance / total for chance in chances_of(term.choices)]
        for path in holding:
            chances[path.picks[place]] += path.chance / total
        settled.append(with_chances(term.choices, chances, first=holding[0].picks[place]))
    return settled


def is_open(terms: Sequence[Term]) -> bool:
    """Whether there is nothing to check: no total is written, or nothing for it to be the total of."""
    *addends, total = (term.choices[0] for term in terms)
    return not (total.text and any(each.text for each in addends))


def holds(terms: Sequence[Term]) -> bool:
    *addends, total = (term.values()[0] for term in terms)
    return None not in addends and sum(filter(None, addends)) == total


def flagged(terms: Sequence[Term]) -> list[Choices]:
    """The total of a broken sum is always one to look at."""
    doubts = [1 - chances_of(term.choices)[0] for term in terms]
    least = max(_LEAST_DOUBT, _SUSPECT * sum(doubts))
    return [
        [doubted(term.choices[0], SUM_MISMATCH)]
        if (term is terms[-1] or doubt > least) and SUM_MISMATCH not in term.choices[0].warnings
        else term.choices
        for term, doubt in zip(terms, doubts, strict=True)
    ]
