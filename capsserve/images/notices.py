"""Errors and warnings about one picture. Their codes are stable, and listed in docs/pictures.md."""

from collections.abc import Sequence
from dataclasses import dataclass

from .settings import MAX_ROW_DIGITS

DOUBTFUL = 0.3  # The most confidence that an answer gets when the picture holds more than it says.


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


class PictureError(Exception):
    """A picture cannot be read. `prepare` turns this into the picture's `error`, so callers never see it raised."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause)
        self.code = code

    def about(self, source: str | None) -> Notice:
        return Notice(self.code, f"{source or 'the picture'} {self}")


SEVERAL_DIGITS = Notice(
    "several_digits",
    "the picture seems to hold separate digits side by side or in lines, so some may be missing or out of order: "
    "read it with digits=row or digits=number, or crop it to one digit or one overlapping pair",
)
SEVERAL_LINES = Notice(
    "several_lines", "there is more than one line of writing, and only one was read: crop the picture or use a template"
)
CROSSED_OUT = Notice("crossed_out", "something is struck or crossed out, and was left out")
UPSIDE_DOWN = Notice("upside_down", "the writing is upside down, and was read turned round")


def not_a_digit(digits_before: Sequence[int]) -> Notice:
    """For marks that were left out, each after this many digits."""
    places = ", ".join(f"after digit {count}" if count else "at the start" for count in dict.fromkeys(digits_before))
    return Notice("not_a_digit", f"a mark that is no digit, such as a point or a letter, was left out: {places}")


def too_many_digits() -> PictureError:
    return PictureError("too_many_digits", f"holds a row of more than {MAX_ROW_DIGITS} digits: cut it into parts")
