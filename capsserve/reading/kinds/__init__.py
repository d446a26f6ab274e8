"""One reader for each kind of field. A new kind is a module with `find` and `read`, and its line in `KINDS`."""

from collections.abc import Sequence
from typing import Protocol

from ...images.decode import Decoded
from ..choices import Choices
from ..context import Context
from ..decisions import Digits
from ..field import Field
from ..options import is_line_mode
from ..steps import Steps
from . import anything, checkbox, digit, number, table


class Kind(Protocol):
    def find(self, decoded: Decoded, field: Field, context: Context) -> list[Field]:
        """The field with what is written in it. It may turn out to be several."""

    def read(self, fields: Sequence[Field], context: Context) -> Steps[list[Choices]]:
        """The readings of each of these."""


KINDS: dict[str, Kind] = {"anything": anything, "checkbox": checkbox, "digit": digit, "number": number, "table": table}


def kind_for(digits: Digits, context: Context) -> str:
    if is_line_mode(digits):
        return "number"
    is_one_image = context.options.raw or context.options.symbols_only
    return "anything" if digits == "auto" and context.manifest.reads_numbers and not is_one_image else "digit"
