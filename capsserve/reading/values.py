"""What a typed field's text means: a whole number, a decimal or a date."""

import re
from contextlib import suppress
from datetime import date, datetime

from .template import Region

Value = int | float | str  # A date is in ISO form.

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
