"""A picture or a region as a page: each number on it a field, and each table one more, which holds its layout."""

from collections.abc import Sequence
from dataclasses import replace

from ...images.decode import Decoded
from ...images.search import Search, find_numbers
from ...prediction import Prediction
from ..choices import Choices
from ..context import Context
from ..field import Field, Layout
from ..steps import Steps

_MOST_WITH_EXTRAS = 16  # Lines. For a fuller page, poses and pictures would take tens of megabytes.


def find(decoded: Decoded, field: Field, context: Context) -> list[Field]:
    kind = "anything" if context.manifest.reads_numbers else "number"
    return fields_of(find_numbers(decoded, context.finder), replace(field, kind=kind))


def fields_of(search: Search, field: Field) -> list[Field]:
    tables = [replace(field, kind="table", layout=Layout(found, field.frame)) for found in search.tables]
    if len(search.lines) < 2 and not tables:
        return [field.holding(search)]
    options = replace(field.options, poses=False, reconstructions=False, crop=False)
    rest = replace(field.holding(search._replace(lines=[], presence=0.0)), options=options)  # What lies between them.
    field = replace(field, options=options if len(search.lines) > _MOST_WITH_EXTRAS else field.options, may_turn=False)
    lines = [replace(field, found=line, presence=line.presence, is_weighed=bool(line.cell)) for line in search.lines]
    return [*lines, rest, *tables]


def read(fields: Sequence[Field], context: Context) -> Steps[list[Choices]]:
    """A table says nothing itself. It is put together from the answers for its cells."""
    yield from ()
    return [[Prediction(kind="empty", text="", confidence=1.0)] for _ in fields]
