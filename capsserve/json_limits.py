"""Bound what a JSON text would become before it is parsed: a few bytes can stand for a far larger object."""

from .errors import UsageError

MOST_VALUES = 50_000  # More than the largest template holds.


def check_json_size(text: str | bytes, origin: str, numbers: int = 0, lists: int = 0) -> None:
    """`numbers` and `lists` are allowed on top, for a tensor. Marks inside strings count too, which errs safely."""

    def count(mark: str) -> int:
        return text.count(mark) if isinstance(text, str) else text.count(mark.encode())

    if len(text) > MOST_VALUES and (
        count(",") > MOST_VALUES + numbers
        or count("[") > MOST_VALUES + lists
        or count("{") + count('"') // 2 > MOST_VALUES + lists
    ):
        raise UsageError(f"{origin} holds more JSON values than any valid one: split it, or send tensors in binary")
