"""What a typed field's text means: a whole number, a decimal or a date."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

from ..images.notices import DOUBTFUL, Notice
from ..prediction import Prediction
from .template import Region
from .transcript import Prior

Value = int | float | str  # A date is in ISO form.

# The weights of readings that a region does not expect. Writing seldom has the wrong length, but often breaks a type.
_OTHER_LENGTH, _OTHER_TYPE = 1e-3, 0.05
_MOST_DIGITS = 15  # What a JSON reader or a spreadsheet keeps of a number.
_DATE_SEPARATORS = re.compile(r"[./\-:, ]+")
# With a point for the decimal mark. What follows the number only closes it, so "20,-" and "20-" are 20.
_NUMBER = re.compile(
    r"=?(?P<sign>[-+]?[$€]?|[$€][-+])(?P<whole>[1-9]\d{0,2}(,\d{3})+|\d*)(?P<fraction>\.\d+)?[.,]?[-=]?[$€%]?"
)
_SWAPPED_MARKS = str.maketrans(".,", ",.")


def parse_value(text: str, region: Region) -> Value:
    """Raises ValueError with the reason if the text does not fit the region's type or range."""
    value: date | float = _date(text, region.date_format) if region.type == "date" else _number(text, region)
    if region.min is not None and value < region.min:  # type: ignore[operator]
        raise ValueError(f"is below {region.min}")
    if region.max is not None and value > region.max:  # type: ignore[operator]
        raise ValueError(f"is above {region.max}")
    return value.isoformat() if isinstance(value, date) else value


def fits(text: str, region: Region) -> bool:
    try:
        parse_value(text, region)
    except ValueError:
        return False
    return True


def prior_of(region: Region | None) -> Prior | None:
    if region is None or not (region.length or region.type):
        return None

    def weight(text: str) -> float:
        expected = region.length in (None, sum(map(str.isdigit, text)))
        return (1 if expected else _OTHER_LENGTH) * (
            _OTHER_TYPE if region.type and text and not fits(text, region) else 1
        )

    return weight


def checked(answer: Prediction, region: Region) -> Prediction:
    """With its value, or with a warning for each way in which it is not what the region expects."""
    if answer.confidence is None:
        return answer
    notices = []
    if region.length not in (None, len(answer.digits)):
        notices.append(
            Notice("wrong_length", f"{len(answer.digits)} digits were found where {region.length} were expected")
        )
    if region.type and answer.text:
        try:
            answer = replace(answer, value=parse_value(answer.text, region))
        except ValueError as error:
            notices.append(Notice("invalid_value", f"{answer.text} {error}"))
    if not notices:
        return answer
    return replace(answer, confidence=min(answer.confidence or 0.0, DOUBTFUL), warnings=[*answer.warnings, *notices])


def _number(text: str, region: Region) -> float:
    mark = region.decimal_mark or "."
    parts = _NUMBER.fullmatch(text if mark == "." else text.translate(_SWAPPED_MARKS))
    if not (parts and (parts["whole"] or parts["fraction"])):
        raise ValueError(f"is not a number whose decimal mark is {mark!r}")
    whole, fraction = parts["whole"].replace(",", ""), (parts["fraction"] or "").rstrip("0").removeprefix(".")
    if len((whole + fraction).lstrip("0")) > _MOST_DIGITS:
        raise ValueError(f"has more than the {_MOST_DIGITS} digits that a value keeps")
    if fraction and region.type == "integer":
        raise ValueError("is not a whole number")
    size = int(whole or 0) if region.type == "integer" else float(f"0{whole}.{fraction}")
    return -size if "-" in parts["sign"] else size


def _date(text: str, layout: str) -> date:
    """People choose their own separators, and write none in boxes that are printed apart."""
    written, parts = _DATE_SEPARATORS.sub(" ", text).strip(), re.findall("%.", layout)
    unbroken = written.isdigit()
    if not unbroken or len(written) == sum(4 if part == "%Y" else 2 for part in parts):
        with suppress(ValueError):
            return datetime.strptime(written, ("" if unbroken else " ").join(parts)).date()
    raise ValueError(f"is not a date in the form {layout}")
