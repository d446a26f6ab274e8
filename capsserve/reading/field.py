"""A picture is a page of fields: what has been found on one, before anything is read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..images.boxes import box_around
from ..images.cells import FoundTable
from ..images.decode import Decoded
from ..images.found import FoundLine
from ..images.meshes import Mesh
from ..images.notices import Notice
from ..images.planes import Array, Box
from ..images.search import Search
from ..tensors import Floats
from .options import ReadOptions
from .template import Region


@dataclass(frozen=True)
class Frame:
    """Carries points back to the user's picture."""

    size: tuple[int, int]  # Of that picture.
    to_picture: Array  # 3x3, from the pixels that were searched.
    mesh: Mesh | None = None  # Of an aligned page. Then the matrix leads to shares of its form, and this from there.

    @classmethod
    def of(cls, decoded: Decoded) -> "Frame":
        size = decoded.region[2:]
        return cls(size, np.diag([size[0] / decoded.size[0], size[1] / decoded.size[1], 1]))

    def box(self, points: Array, to_searched: Array | None = None) -> list[int]:
        """The upright box around points, [N, 2]."""
        return list(box_around(self._mapped(points, to_searched), self.size))

    def each_box(self, groups: Array, to_searched: Array) -> list[list[int]]:
        """The same for several, [G, N, 2]."""
        return [list(box_around(points, self.size)) for points in self._mapped(groups, to_searched)]

    def _mapped(self, points: Array, to_searched: Array | None = None) -> Array:
        matrix = self.to_picture if to_searched is None else self.to_picture @ to_searched
        mapped: Array = points @ matrix[:2, :2].T + matrix[:2, 2]
        return self.mesh(mapped) * self.size if self.mesh else mapped

    def boxes(self, corners: Array) -> list[list[list[int]]]:
        """The upright box around each cell of a table, [rows, columns, 4, 2]."""
        points = np.rint(self._mapped(corners)).astype(int)
        start = points.min(axis=2).clip(0, np.subtract(self.size, 1))
        boxes: list[list[list[int]]] = np.dstack(
            [start, (np.minimum(points.max(axis=2), self.size) - start).clip(1)]
        ).tolist()
        return boxes


class Layout(NamedTuple):
    """Where a table's cells are."""

    found: FoundTable
    frame: Frame


@dataclass(frozen=True)
class Field:
    kind: str  # Its reader's name in `kinds.KINDS`.
    options: ReadOptions
    frame: Frame
    found: FoundLine | None = None
    presence: float = 1.0  # The chance that anything is written in it.
    missed: float = 0.0  # The chance that it holds a number beside the one that was found.
    unread: float = 0.0  # The chance that it holds writing too small to read.
    ready: tuple[Floats, Box] | None = None  # Pixels that are a model's input as they are, and their box.
    region: Region | None = None
    box: list[int] | None = None  # Of that region, in the picture.
    may_turn: bool = True  # Whether it is read the other way up if that reads better. A page is turned as a whole.
    is_weighed: bool = False  # Whether a column or a sum may prefer another reading, so that those are kept.
    notices: tuple[Notice, ...] = ()  # Why whatever is read in it is doubtful.
    layout: Layout | None = None  # Of a table.
    blank: Array | None = None  # Of a check box: the same on the template's reference.
    error: Notice | None = None

    def holding(self, search: Search) -> "Field":
        """With the one line that this search was for."""
        lines, presence, missed, unread, _ = search
        return replace(self, found=lines[0] if lines else None, presence=presence, missed=missed, unread=unread)

    @property
    def arrays(self) -> Sequence[Array]:
        """The pixels that it keeps in memory."""
        if found := self.found:
            return [each for each in (found.patch.pixels, found.ink.pixels, found.tint) if each is not None]
        return self.ready[:1] if self.ready else []


@dataclass(frozen=True)
class FoundPage:
    source: str | None
    fields: Iterable[Field] = ()  # Those of a template are found one by one, as they are asked for.
    warnings: list[Notice] = field(default_factory=list)
    error: Notice | None = None
