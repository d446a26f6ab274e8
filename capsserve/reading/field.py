"""A picture is a page of fields: what has been found on one, before anything is read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..images.boxes import box_around
from ..images.decode import Decoded
from ..images.found import Found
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
    to_picture: Array  # A homography, from the pixels that were searched.

    @classmethod
    def of(cls, decoded: Decoded) -> "Frame":
        size = decoded.region[2:]
        return cls(size, np.diag([size[0] / decoded.size[0], size[1] / decoded.size[1], 1]))

    def box(self, points: Array, to_searched: Array | None = None) -> list[int]:
        """The upright box around points, [N, 2]."""
        matrix = self.to_picture if to_searched is None else self.to_picture @ to_searched
        mapped = points @ matrix[:, :2].T + matrix[:, 2]
        return list(box_around(mapped[:, :2] / mapped[:, 2:], self.size))


@dataclass(frozen=True)
class Field:
    kind: str  # Its reader's name in `kinds.KINDS`.
    options: ReadOptions
    frame: Frame
    found: Found | None = None
    presence: float = 1.0  # The chance that anything is written in it.
    missed: float = 0.0  # The chance that it holds a number beside the one that was found.
    unread: float = 0.0  # The chance that it holds writing too small to read.
    ready: tuple[Floats, Box] | None = None  # Pixels that are a model's input as they are, and their box.
    region: Region | None = None
    may_turn: bool = True  # Whether it is read the other way up if that reads better. A page is turned as a whole.
    error: Notice | None = None

    def holding(self, search: Search) -> "Field":
        """With the one line that this search was for."""
        lines, presence, missed, unread = search
        return replace(self, found=lines[0] if lines else None, presence=presence, missed=missed, unread=unread)

    @property
    def arrays(self) -> Sequence[Array]:
        """The pixels that it keeps in memory."""
        return [self.found.patch.pixels, self.found.ink.pixels] if self.found else self.ready[:1] if self.ready else []


@dataclass(frozen=True)
class FoundPage:
    source: str | None
    fields: Iterable[Field] = ()  # Those of a template are found one by one, as they are asked for.
    warnings: list[Notice] = field(default_factory=list)
    error: Notice | None = None
