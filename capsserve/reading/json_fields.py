"""Check the fields of a JSON document by hand, so that an edge device needs no package beyond its system's own."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

Parser = Callable[[Any], Any]


class FieldError(ValueError):
    """Its text is led by the dotted key of the field."""

    def __init__(self, problem: str, *keys: str | int) -> None:
        super().__init__(f"{'.'.join(map(str, keys))}: {problem}" if keys else problem)
        self.problem, self.keys = problem, keys


def object_of(parsers: Mapping[str, Parser], *required: str) -> Callable[[Any], dict[str, Any]]:
    """A null stands for a key that is left out."""

    def parse(document: Any) -> dict[str, Any]:
        if not isinstance(document, Mapping):
            raise FieldError(f"give an object with {' and '.join(required)}")
        for key in document:
            if key not in parsers:
                raise FieldError(f"is not a known key: choose from {', '.join(parsers)}", str(key))
        for key in required:
            if document.get(key) is None:
                raise FieldError("is required", key)
        return {key: _under(key, each, document[key]) for key, each in parsers.items() if document.get(key) is not None}

    return parse


def list_of(parser: Parser, most: int) -> Parser:
    def parse(items: Any) -> tuple[Any, ...]:
        if not (isinstance(items, list | tuple) and 1 <= len(items) <= most):
            raise FieldError(f"give a list of at least 1 and at most {most} items")
        return tuple(_under(index, parser, item) for index, item in enumerate(items))

    return parse


def tuple_of(*parsers: Parser) -> Parser:
    def parse(items: Any) -> tuple[Any, ...]:
        listed = list(items) if isinstance(items, Sequence) or hasattr(items, "tolist") else []
        if isinstance(items, str) or len(listed) != len(parsers):
            raise FieldError(f"give a list of {len(parsers)} numbers")
        return tuple(_under(index, *pair) for index, pair in enumerate(zip(parsers, listed, strict=True)))

    return parse


def whole(least: int, most: float = math.inf, rounding: bool = False) -> Parser:
    """The number may be quoted."""

    def parse(value: Any) -> int:
        with suppress(ValueError, TypeError, OverflowError):
            if (rounding or float(value).is_integer()) and least <= round(float(value)) <= most:
                return round(float(value))
        raise FieldError(f"give a whole number from {least}" + (f" to {most:,}" if most < math.inf else " up"))

    return parse


def text(longest: float = math.inf) -> Parser:
    def parse(value: Any) -> str:
        if not (isinstance(value, str) and 1 <= len(value) <= longest):
            raise FieldError("give a text" + (f" of 1 to {longest} characters" if longest < math.inf else ""))
        value.encode()  # JSON can spell half of a character, which no answer could hold.
        return value

    return parse


def one_of(*choices: str | int) -> Parser:
    def parse(value: Any) -> str | int:
        for choice in choices:
            if value in (choice, str(choice)):
                return choice
        raise FieldError(f"choose from {', '.join(map(repr, choices))}")

    return parse


def _under(key: str | int, parser: Parser, value: Any) -> Any:
    try:
        return parser(value)
    except FieldError as error:
        raise FieldError(error.problem, key, *error.keys) from None
    except ValueError as error:
        raise FieldError(str(error), key) from None
