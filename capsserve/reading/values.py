"""What a typed field's text means: a whole number, a decimal or a date."""

import re
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import TypeVar

from ..images.notices import Notice
from ..prediction import Prediction, Value
from .choices import doubted
from .numerals import MOST_DIGITS, Meaning, is_too_long, meanings
from .template import Region
from .transcript import Prior

_Ordered = TypeVar("_Ordered", Decimal, date)

# The weights of readings that a region does not expect. Writing seldom has the wrong length, and often breaks a type.
# A value that cannot be, such as 31 February, is what a reader is there to find, so it gives way only in close cases.
_OTHER_LENGTH, _OTHER_TYPE, _IMPOSSIBLE_VALUE = 1e-3, 0.05, 0.7
_DATE_SEPARATORS = re.compile(r"[./\-:, ]+")
_YEARS_BACK = 80


class AmbiguousError(ValueError):
    """The text has more than one meaning."""


class ImpossibleError(ValueError):
    """The text has the form of its type, but not a value that the field can have."""


def parse_value(text: str, region: Region) -> Value:
    """Raises ValueError with the reason if the text has no value, or more than one, in this region."""
    if region.type == "date":
        return _date(text, region).isoformat()
    number = parse_number(text, region)
    return int(number) if region.type == "integer" else float(number) + 0.0  # Adding turns -0.0 into 0.0.


def parse_number(text: str, region: Region) -> Decimal:
    found = meanings(text, region.decimal_mark or ".,")
    if not found:
        raise ValueError(
            "is not a number" + f" whose decimal mark is {region.decimal_mark!r}" * bool(region.decimal_mark)
        )
    if any(is_too_long(each.value) for each in found):
        raise ValueError(f"has more than the {MOST_DIGITS} digits that a value keeps")
    if region.type == "integer" or region.decimals == 0:
        return _only(_whole_numbers(text, found, region), region)
    return _only(
        {each.value for each in found} if region.decimals is None else _with_decimals(text, found, region.decimals),
        region,
    )


def prior_of(region: Region | None) -> Prior | None:
    if region is None or not (region.length or region.has_value):
        return None

    def weight(text: str) -> float:
        of_length = 1 if region.length in (None, sum(map(str.isdigit, text))) else _OTHER_LENGTH
        try:
            if region.has_value and text:
                parse_value(text, region)
        except AmbiguousError:
            pass
        except ValueError as error:
            return of_length * (_IMPOSSIBLE_VALUE if isinstance(error, ImpossibleError) else _OTHER_TYPE)
        return of_length

    return weight


def checked(answer: Prediction, region: Region) -> Prediction:
    """With its value, or with a warning for each way in which it is not what the region expects."""
    notices = []
    if region.length not in (None, len(answer.digits)):
        notices.append(
            Notice("wrong_length", f"{len(answer.digits)} digits were found where {region.length} were expected")
        )
    if region.has_value and answer.text:
        try:
            answer = replace(answer, value=parse_value(answer.text, region))
        except ValueError as error:
            code = "ambiguous_value" if isinstance(error, AmbiguousError) else "invalid_value"
            notices.append(Notice(code, f"{answer.text} {error}"))
    return doubted(answer, *notices)


def _whole_numbers(text: str, found: list[Meaning], region: Region) -> set[Decimal]:
    """Nobody gives a whole number three decimals, so 12.000 has thousands, whatever the decimal mark is."""
    whole = [each for each in found if each.value == each.value.to_integral_value()]
    if not whole:
        raise ValueError("is not a whole number")
    grouped = {each.value for each in meanings(text) if not each.decimals}
    if all(each.decimals != 3 for each in whole) or not grouped:
        return {each.value for each in whole}
    return grouped | {each.value for each in whole if region.decimal_mark}


def _with_decimals(text: str, found: list[Meaning], decimals: int) -> set[Decimal]:
    if values := {each.value for each in found if each.decimals == decimals}:
        return values
    if not (bare := [each for each in found if not each.decimals]):
        raise ValueError(f"does not have {decimals} decimal{'s' * (decimals > 1)}")
    values = {each.value for each in bare}
    if re.search(r"[.,]|\d=", text) or any(value != int(value) for value in values):  # It is closed, or grouped.
        return values
    is_short = sum(map(str.isdigit, text)) <= decimals  # Then it may as well be whole.
    return {value.scaleb(-decimals) for value in values} | (values if is_short else set())


def _only(values: set[_Ordered], region: Region) -> _Ordered:
    """The one within the region's range."""
    low, high = (each if isinstance(each, date | None) else Decimal(str(each)) for each in (region.min, region.max))
    above = [each for each in sorted(values) if low is None or each >= low]  # type: ignore[operator]
    within = [each for each in above if high is None or each <= high]  # type: ignore[operator]
    if not within:
        raise ImpossibleError(f"is above {region.max}" if above else f"is below {region.min}")
    if len(within) > 1:
        shown = (f"{each.normalize():f}" if isinstance(each, Decimal) else str(each) for each in within)
        raise AmbiguousError(f"may be {' or '.join(shown)}")
    return within[0]


def _date(text: str, region: Region) -> date:
    """People choose their own separators, and write none in boxes that are printed apart."""
    letters = re.findall("%(.)", region.date_format)
    widths = {"d": "1,2", "m": "1,2", "y": "2", "Y": "4"}
    written = _DATE_SEPARATORS.sub(" ", text).strip()
    patterns = [
        rf"(?P<{letter.lower()}>\d{{{widths[letter][-1] if written.isdigit() else widths[letter]}}})"
        for letter in letters
    ]
    if not (parts := re.fullmatch(" ?".join(patterns) if written.isdigit() else " ".join(patterns), written)):
        raise ValueError(f"is not a date in the form {region.format or region.date_format}")
    day, month, year = (int(parts[letter]) for letter in "dmy")
    dates = set()
    for full_year in _years(year, region) if "y" in letters else [year]:
        try:
            dates.add(date(full_year, month, day))
        except ValueError:
            continue
    if not dates:
        raise ImpossibleError("is not a date of the calendar")
    return _only(dates, region)


def _years(last_digits: int, region: Region) -> range:
    """Those that two digits may stand for. Bounds that the region leaves open are a century from the other, or now."""
    low, high = (each.year if isinstance(each, date) else None for each in (region.min, region.max))
    first = datetime.now().astimezone().year - _YEARS_BACK + 1
    if low is None or high is None:
        first = (
            low if low is not None and low > first else high - 99 if high is not None and high < first + 99 else first
        )
        low, high = first, first + 99
    start = low + (last_digits - low) % 100
    return range(start, max(high, start) + 1, 100)
