"""A table's cells, between its walls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..planes import Array
from .straightening import Straightening


class Wall(NamedTuple):
    """A rule of the straightened table, or a border that is not drawn."""

    place: float
    course: Array = np.zeros((0, 2))  # Where it is drawn: places along it, and its own place at each.

    def at(self, along: Array) -> Array:
        return np.interp(along, *self.course.T) if len(self.course) else np.full(along.shape, self.place)


@dataclass(frozen=True)
class Grid:
    straightening: Straightening
    across: Sequence[Wall]  # From the top, one more than there are rows.
    down: Sequence[Wall]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.across) - 1, len(self.down) - 1

    def places(self, points: Array) -> Array:
        """Each point's row and column, [N, 2], whose fractions say where in its cell it is. -1 is outside."""
        xs, ys = self.straightening(points).T
        return np.column_stack([_between(self.across, xs, ys), _between(self.down, ys, xs)])

    def corners(self) -> Array:
        """On the page: [rows + 1, columns + 1, 2]."""
        xs, ys = (np.array([wall.place for wall in walls]) for walls in (self.down, self.across))
        straight = np.transpose([wall.at(ys) for wall in self.down]), [wall.at(xs) for wall in self.across]
        return self.straightening.back(np.stack(straight, axis=-1))


def _between(walls: Sequence[Wall], along: Array, places: Array) -> Array:
    edges = np.maximum.accumulate([wall.at(along) for wall in walls])
    band, each = (edges <= places).sum(axis=0) - 1, np.arange(len(places))
    inside = (band >= 0) & (band < len(walls) - 1)
    start, end = edges[band * inside, each], edges[band * inside + 1, each]
    return np.where(inside, band + (places - start) / np.maximum(end - start, 1e-6), -1)
