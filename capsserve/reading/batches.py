"""How many fields are read together: one policy for Python, folder scoring and the service, bounded by memory."""

import math
from typing import NamedTuple

from ..images.crops import Line
from ..images.found import Cell
from ..images.settings import DIGIT_HEIGHT, LINE_HEIGHT, STRETCH, WINDOW
from ..prediction import Prediction
from .choices import Choices
from .context import Context
from .field import Field, Layout
from .kinds import KINDS
from .steps import Steps, together
from .template import Region

MOST_FIELDS = 256  # A larger batch is no faster.
_MOST_BYTES = 8 * 2**20
_WINDOW_BYTES = 4 * LINE_HEIGHT * WINDOW


class Answer(NamedTuple):
    """A field's readings, with what is still needed of the field once its pixels are gone."""

    choices: Choices
    region: Region | None
    box: list[int] | None
    layout: Layout | None
    line: Line | None  # On the upright page.
    number: float  # The finder's chance that this line is a number,
    printed: float  # and that it is print.
    cell: Cell | None


class FieldBatch:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiting: list[tuple[Field, list[Answer]]] = []
        self._arrays: set[int] = set()  # By identity: the fields of a page share theirs.
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        # The newest field's pixels are there anyway, so a large page does not go through one field at a time.
        newest = sum(array.nbytes for array in self._waiting[-1][0].arrays)
        return len(self._waiting) >= MOST_FIELDS or self._bytes - newest >= _MOST_BYTES

    @property
    def is_large(self) -> bool:
        return self._bytes >= _MOST_BYTES

    def add(self, field: Field, answers: list[Answer]) -> None:
        """Its answer will be appended to `answers`."""
        self._waiting.append((field, answers))
        for array in field.arrays:
            if id(array) not in self._arrays:
                self._arrays.add(id(array))
                self._bytes += array.nbytes
        if field.found:
            width = field.found.line.length / field.found.line.height * DIGIT_HEIGHT * STRETCH
            self._bytes += _WINDOW_BYTES * math.ceil(width / WINDOW)

    def read(self) -> Steps[None]:
        waiting, self._waiting, self._arrays, self._bytes = self._waiting, [], set(), 0
        kinds: dict[str, list[Field]] = {}
        for field, _ in waiting:
            if not field.error:
                kinds.setdefault(field.kind, []).append(field)
        read = yield from together([KINDS[kind].read(fields, self._context) for kind, fields in kinds.items()])
        self._context.watch([choices[0] for of_kind in read for choices in of_kind])
        remaining = dict(zip(kinds, map(iter, read), strict=True))
        for field, answers in waiting:
            choices = [Prediction(error=field.error)] if field.error else next(remaining[field.kind])
            found = field.found
            seen = (found.on_page, found.number, found.printed, found.cell) if found else (None, 0.0, 0.0, None)
            answers.append(Answer(choices, field.region, field.box, field.layout, *seen))
