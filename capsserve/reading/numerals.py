"""What a written number may mean."""

import re
from decimal import Decimal
from typing import NamedTuple

from .alphabet import FRACTIONS

MOST_DIGITS = 15  # What a JSON reader or a spreadsheet keeps of a number.

# With a point for the decimal mark. Thousands are grouped in threes, or as in India.
_NUMERAL = re.compile(
    r"=?(?P<sign>[-+]?[$€]?|[$€][-+])(?P<whole>[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|\d*)"
    rf"(\.(?P<decimals>\d+)|(?P<fraction>[{''.join(FRACTIONS)}]))?(?P<end>[.,]?[-=]?)[$€%]?"
)
_BRACKETS = re.compile(r"([$€]?)\(([^-+()]*)\)")
_SWAPPED_MARKS = str.maketrans(".,", ",.")


class Meaning(NamedTuple):
    value: Decimal
    mark: str  # The decimal mark that it takes for granted.
    decimals: int  # How many stand after that.
    is_closed: bool  # By a mark or a stroke, as in 20.- or 20=.


def meanings(text: str, marks: str = ".,") -> list[Meaning]:
    """With each of these decimal marks that the text allows. A bare stroke after it may be a minus, or only its end."""
    in_brackets = _BRACKETS.fullmatch(text)
    text, found = f"-{''.join(in_brackets.groups())}" if in_brackets else text, []
    for mark in marks:
        parts = _NUMERAL.fullmatch(text if mark == "." else text.translate(_SWAPPED_MARKS))
        if not parts or not (parts["whole"] or parts["decimals"] or parts["fraction"]):
            continue
        numerator, denominator = FRACTIONS.get(parts["fraction"], (0, 1))
        size = Decimal(f"0{parts['whole'].replace(',', '')}.{parts['decimals'] or ''}")
        size = size + Decimal(numerator) / denominator if numerator else size
        is_open = parts["end"] == "-" and not parts["sign"].strip("$€")
        signed = [size.copy_negate()] if "-" in parts["sign"] else [size, size.copy_negate()] if is_open else [size]
        found += [Meaning(each, mark, len(parts["decimals"] or ""), bool(parts["end"])) for each in signed]
    return found


def as_plain(value: Decimal) -> int | float:
    return int(value) if value == value.to_integral_value() else float(value)


def is_too_long(value: Decimal) -> bool:
    return len(f"{value:f}".replace(".", "").lstrip("-0")) > MOST_DIGITS
