"""Labels that are values, as a spreadsheet leaves them: 42 may be written 0042, and 12.5 may be written 12,50."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import product

from rapidfuzz.distance import Levenshtein

# An exponent, a month's name made of 5/10, or an error such as #VALUE!.
_LOST = re.compile(r"[-+]?[\d.,]+[eE][-+]?\d+|\d{1,2}[-.]?[^\W\d_]{3,}[-.]?\d{0,4}|[^\W\d_]{3,4}[-.]\d{2}|#.+")
# With a point for the decimal mark. What follows the number only closes it, so "20,-" is 20.
_NUMBER = re.compile(r"=?([-+]?)[$€]?([1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+|(?=\.\d))(\.\d+)?[.,]?[-=]?[$€%]?")
_DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})\.?")
_TIME = re.compile(r"(\d{1,2}):(\d\d)(?::00)?")
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_MOST_ZEROS = 12


def is_lost(label: str) -> bool:
    """Whether a spreadsheet has made something of it from which the writing cannot be told."""
    return bool(_LOST.fullmatch(label))


def keeps_zeros(column: Sequence[str]) -> bool:
    """Whether these labels show zeros that a spreadsheet drops. A number format gives every cell as many decimals."""
    numbers = [parts for label in column if (parts := re.fullmatch(r"-?(\d+)(?:[.,](\d{1,2}))?", label))]
    if any(re.match(r"0\d", parts[1]) for parts in numbers):
        return True
    fractions = [parts[2] or "" for parts in numbers]
    return len(set(map(len, fractions))) > 1 and any(len(each) > 1 and each.endswith("0") for each in fractions)


def decimal_marks(column: Sequence[str]) -> str:
    """The marks that these labels may use for decimals: one, if any of them shows which."""
    shown = {marks for label in column if len(marks := "".join(each for each in ".," if _number(label, each))) == 1}
    return shown.pop() if len(shown) == 1 else ".,"


def value_of(label: str, marks: str) -> str | None:
    """A number with a decimal point, a date or a time. None for other texts, and for 1,250 if that is unclear."""
    if _DATE.fullmatch(label) or _TIME.fullmatch(label):
        return label
    numbers = {number for mark in marks if (number := _number(label, mark))}
    return numbers.pop() if len(numbers) == 1 else None


def agrees(value: str, written: str) -> bool:
    if _DATE.fullmatch(value) or _TIME.fullmatch(value):
        return written.removesuffix(".") in spellings(value, written)
    return value in (_number(written, mark) for mark in ".,")


def nearest_spellings(value: str, written: str) -> list[str]:
    """The ways to write a value that differ least from a reading of it. The plainest comes first."""
    if agrees(value, written):
        return [written]
    distances = {spelling: Levenshtein.distance(spelling, written) for spelling in spellings(value, written)}
    least = min(distances.values())
    return [spelling for spelling, distance in distances.items() if distance == least]


def spellings(value: str, written: str) -> Iterator[str]:
    """Those that are about as long as `written`, or shorter."""
    if date := _DATE.fullmatch(value):
        yield from _date_spellings(date[1], date[3], date[4], date[2])
    elif time := _TIME.fullmatch(value):
        yield from (f"{hour}:{time[2]}{seconds}" for hour in _padded(time[1]) for seconds in ("", ":00"))
    else:
        sign, (whole, _, fraction) = "-" * value.startswith("-"), value.lstrip("-").partition(".")
        zeros = range(min(len(written), _MOST_ZEROS) + 1)
        wholes = dict.fromkeys([*("0" * count + whole for count in zeros), f"{int(whole):,}"])
        fractions = [f".{digits}" if (digits := fraction + "0" * count) else "" for count in range(4)]
        for parts in product([sign], wholes, fractions):
            yield from (text := "".join(parts), text.translate(_SWAPPED_MARKS))


def _date_spellings(first: str, second: str, third: str, separator: str) -> Iterator[str]:
    """A spreadsheet keeps the order of a date's parts, unless it puts the year first."""
    orders = [(first, second, third)]
    if len(first) == 4:
        orders += [(third, second, first), (second, third, first)]
    for order, mark in product(orders, dict.fromkeys([separator, *"/.-"])):
        years = [f"{century}{order[2]}" for century in (19, 20)] if len(first) < 4 and len(order[2]) == 2 else []
        yield from map(mark.join, product(_padded(order[0]), _padded(order[1]), [*_padded(order[2]), *years]))
        yield "".join(part.zfill(2) for part in order)


def _padded(part: str) -> list[str]:
    return list(dict.fromkeys([part, part[-2:]] if len(part) == 4 else [part, part.zfill(2), str(int(part))]))


def _number(text: str, mark: str) -> str | None:
    parts = _NUMBER.fullmatch(text if mark == "." else text.translate(_SWAPPED_MARKS))
    if not parts:
        return None
    digits = f"{Decimal('0' + parts[2].replace(',', '') + (parts[3] or '')):f}"
    return parts[1].strip("+") + (digits.rstrip("0").rstrip(".") if parts[3] else digits)
