"""Walk a protobuf message without building it, so that it can be checked before a parser is given it."""

from collections.abc import Iterator

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def wire_fields(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Each field's number, with its integer or its bytes. Raises ValueError where the message is damaged."""
    place = 0
    while place < len(message):
        key, place = _varint(message, place)
        number, kind = divmod(key, 8)
        if kind == _VARINT:
            value, place = _varint(message, place)
            yield number, value
            continue
        if kind == _DELIMITED:
            size, place = _varint(message, place)
        else:
            size = _FIXED_BYTES.get(kind, len(message))
        if place + size > len(message):
            raise ValueError("a field is cut short, or of an unknown kind")
        yield number, message[place : place + size]
        place += size


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a number is cut short")
