"""Errors and warnings about one picture. Their codes are stable, and listed in docs/pictures.md."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from .settings import MAX_PAGES, MAX_ROW_DIGITS

SURE = 0.9  # An answer with less confidence is one to review, unless `min_confidence` says otherwise.
DOUBTFUL = 0.3  # The most confidence that an answer gets when the picture holds more than it says.


@dataclass(frozen=True)
class Notice:
    """A warning or an error. Programs go by its `code`; its `message` is for people."""

    code: str
    message: str


class PictureError(Exception):
    """A picture cannot be read. It becomes the picture's `error`, so callers never see it raised."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause)
        self.code = code

    def about(self, source: str | None) -> Notice:
        return Notice(self.code, f"{source or 'the picture'} {self}")


@contextmanager
def unforeseen_errors() -> Iterator[None]:
    """Whatever goes wrong in preparing one picture is that picture's error, and spares its neighbours."""
    try:
        yield
    except PictureError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise PictureError("preparation_failed", f"could not be prepared ({cause})") from error


def hide_pillows_size_warning() -> None:
    """Hide Pillow's warning of large pictures, which our own limit replaces. Only for processes that are ours alone."""
    warnings.filterwarnings("ignore", "Image size", RuntimeWarning, r"PIL\.Image")


SEVERAL_DIGITS = Notice(
    "several_digits",
    "the picture seems to hold separate digits side by side or in lines, so some may be missing or out of order: "
    "leave digits out, or crop it to one digit or one overlapping pair",
)
SEVERAL_LINES = Notice(
    "several_lines", "there is more than one line of writing, and only one was read: leave digits out to read them all"
)
CROSSED_OUT = Notice("crossed_out", "something is struck or crossed out, and was left out")
NO_DIGIT_IN_WRITING = Notice("not_a_digit", "something is written, but it does not look like a digit")
UPSIDE_DOWN = Notice("upside_down", "the writing is upside down, and was read turned round")
NOT_A_NUMBER = Notice("not_a_number", "writing that may be a number was taken for a word, and left out")
UNLIKE_A_NUMBER = Notice("not_a_number", "it was read as a number, but is likelier a word or a mark, such as a tick")
MORE_INK = Notice("not_a_digit", "something is written beside the number, and was left out")
SIDEWAYS = Notice("sideways", "the writing runs up or down the picture, and was read turned upright")
SMALL_WRITING = Notice("small_writing", "some writing is too small to read: scan or photograph it more finely")
WORDS_IN_CELL = Notice("not_a_number", "the cell holds words, or something else that is no number")
SEVERAL_IN_FIELD = Notice("several_lines", "there is more than one number in it, and this is the top one")
UNCLEAR_OWNER = Notice("between_fields", "writing stands between this field and the next, and may be the other's")
CUT_OFF = Notice("cut_off", "the picture's edge cuts the field, so some of its writing may be missing")
GAP = Notice("gap", "a box between two of its characters is empty")
GAP_AFTER_MARK = Notice("gap", "it may be one number with its neighbour, with a gap after a point or a comma")
SUM_MISMATCH = Notice("sum_mismatch", "the sum that it is part of does not add up")
BLANK_PAGE = Notice("blank_page", "the page is blank")


def not_a_digit(digits_before: Sequence[int]) -> Notice:
    """The warning for marks that were left out, each after this many digits."""
    places = ", ".join(f"after digit {count}" if count else "at the start" for count in dict.fromkeys(digits_before))
    return Notice("not_a_digit", f"a mark that is no digit, such as a point or a letter, was left out: {places}")


def multiple_pages(count: int) -> Notice:
    pages = f"over {MAX_PAGES}" if count > MAX_PAGES else count
    return Notice(
        "multiple_pages", f"the file has {pages} pages, and only the first was read: leave pages out to read them"
    )


def unread_pages(code: str, message: str) -> int:
    """How many a warning speaks of. The frames of an animation are not pages."""
    counted = re.search(r"(\d+) pages", message) if code == "multiple_pages" else None
    return int(counted[1]) - 1 if counted else 0


def too_many_digits() -> PictureError:
    return PictureError("too_many_digits", f"holds a row of more than {MAX_ROW_DIGITS} digits: cut it into parts")


def no_such_page(number: int, count: int) -> PictureError:
    return PictureError("damaged_image", f"has no page {number}: its last is page {count}")
