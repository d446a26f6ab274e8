"""What the cells of a column agree on: a decimal mark, a count of decimals, a length."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from ..choices import Choices, chances_of, reweighed, with_chances
from ..numerals import is_too_long, meanings

_FEWEST = 3  # Other cells, before they have a say.
_UNMET = 0.7  # How many cells a form counts for that no other has.
_OF_UNSEEN = 0.4  # The weight of readings that nobody came upon. Most would have the usual form.
_AGREED = 0.6  # The share of the cells that must have a point for a faint one to be supplied.
_FAINT_POINT = 0.25  # The chance that a point which is written is not seen at all.
_MOST_FOR_SUPPLIED = 0.85  # So that a person sees it, unless a sum bears it out.
_FORM = re.compile(r"(?P<before>[-+$€(]*)(?P<whole>[\d.,]*?)((?P<mark>[.,])(?P<decimals>\d+))?(?P<after>\D*)")
_UNCLEAR_POINT = re.compile(
    r"(?P<sign>[-+$€]*)(?P<whole>\d+)([-:.,](?P<decimals>\d+))?[.,]?"
)  # A raised one is a dash.


class _Form(NamedTuple):
    length: int  # Digits before the last mark.
    decimals: int
    signs: str  # That mark, and any that are no part of a plain number.


class Column(NamedTuple):
    marks: str  # The decimal marks that its cells leave possible.

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Column":
        allowed = [{each.mark for each in meanings(text)} for text in texts]
        points, commas = (allowed.count({mark}) for mark in ".,")
        return cls("." if points > 4 * commas else "," if commas > 4 * points else ".,")

    def value(self, text: str) -> Decimal | None:
        """None unless there is only one."""
        values = self._values(text)
        return values[0] if len(values) == 1 and not is_too_long(values[0]) else None

    def addend(self, text: str) -> Decimal | None:
        """A sum holds under either decimal mark, as long as all of its cells take the same."""
        return next(iter(self._values(text)), None)

    def _values(self, text: str) -> list[Decimal]:
        return list(dict.fromkeys(each.value for each in meanings(text, self.marks) or meanings(text)))


def in_column_format(cells: Sequence[Choices]) -> list[Choices]:
    """Each cell's readings, weighed by how many of the other cells have their form."""
    forms = [[_form(each.text or "") for each in choices] for choices in cells]
    votes = [_votes(own, chances_of(choices)) for own, choices in zip(forms, cells, strict=True)]
    totals = [sum((each[part] for each in votes), Counter()) for part in range(len(_Form._fields))]
    if len(cells) <= _FEWEST:
        return list(cells)
    return [
        _weighed(choices, own, [total - vote for total, vote in zip(totals, own_votes, strict=True)])
        for choices, own, own_votes in zip(cells, forms, votes, strict=True)
    ]


def _form(text: str) -> _Form:
    if not (parts := _FORM.fullmatch(text)):
        return _Form(sum(map(str.isdigit, text)), 0, re.sub(r"\d", "", text))
    length = sum(map(str.isdigit, parts["whole"]))
    return _Form(length, len(parts["decimals"] or ""), (parts["mark"] or "") + parts["after"].strip("½¼¾)"))


def _votes(forms: Sequence[_Form], chances: Sequence[float]) -> list[Counter[object]]:
    votes: list[Counter[object]] = [Counter() for _ in _Form._fields]
    for form, chance in zip(forms, chances, strict=True):
        for counts, part in zip(votes, form, strict=True):
            counts[part] += chance / max(sum(chances), 1e-6)  # type: ignore[assignment]
    return votes


def _weighed(choices: Choices, forms: Sequence[_Form], others: Sequence[Counter[object]]) -> Choices:
    def weight(form: _Form) -> float:
        length, decimals, signs = (
            (counts[part] + _UNMET) / (max(counts.values(), default=0) + _UNMET)
            for counts, part in zip(others, form, strict=True)
        )
        return float(length**0.5 * min(decimals, signs))  # A missing mark and missing decimals are one fault.

    if supplied := _with_point(choices, others):
        choices, forms = supplied, [*forms, _form(supplied[-1].text or "")]
    # Outliers are what people look for in a table, so a clear one is not made doubtful for being one.
    weights = [weight(form) for form in forms]
    weighed = reweighed(choices, weights, _OF_UNSEEN * max(weights) ** 0.5)
    if supplied and weighed[0].text == supplied[-1].text:
        return with_chances(weighed, [min(chance, _MOST_FOR_SUPPLIED) for chance in chances_of(weighed)])
    return weighed


def _with_point(choices: Choices, others: Sequence[Counter[object]]) -> Choices | None:
    """With one more reading, if the answer has the digits of the column's numbers, but not their point."""
    text, (lengths, decimals, signs) = choices[0].text or "", others
    if not (decimals and (parts := _UNCLEAR_POINT.fullmatch(text))):
        return None
    [(usual, count)], [(mark, _)] = decimals.most_common(1), signs.most_common(1)
    assert isinstance(usual, int)
    digits = parts["whole"] + (parts["decimals"] or "")
    length = len(digits) - usual
    fits = lengths[length or 1] >= 0.5 and len(parts["decimals"] or "") in (0, usual)
    if mark not in ((".", ",") if usual else ("",)) or count < _AGREED * decimals.total() or not fits:
        return None
    if (pointed := f"{parts['sign']}{digits[:length]}{mark}{digits[length:]}") == text:
        return None
    chance = _FAINT_POINT * chances_of(choices)[0]
    seen = sum(each.confidence or 0.0 for each in choices if each.text == pointed)
    if seen > chance:
        return None
    kept = [replace(each, confidence=0.0) if each.text == pointed else each for each in choices[1:]]
    first = replace(choices[0], confidence=chances_of(choices)[0] - chance)
    return [first, *kept, replace(choices[0], text=pointed, kind="number", confidence=chance + seen)]
