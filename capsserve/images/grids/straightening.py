"""A smooth map under which a skewed, bent or foreshortened table has level rows and upright columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..planes import Array

# Powers of the place along a rule and of the place across it. A rule that wanders more keeps that as its own.
_POWERS = np.array([(1, 0), (1, 1), (2, 0), (2, 1), (3, 0), (1, 2)])
_STIFFNESS = np.array([0.002, 0.01, 0.03, 0.1, 0.1, 0.1])  # Against each of them, so that few points bend it little.
_STRAY = 0.25  # In digit heights. Points that miss their line by more count less.
_CONE = 0.3  # The steepest slope at which a neighbour is in the same row or column.
_MOST_NEIGHBOURS = 600  # They are enough to fit by, and the search for them is quadratic.


@dataclass(frozen=True)
class Straightening:
    centre: Array
    turn: Array  # 2x2
    reach: Array  # Of the table from its centre, across and down.
    bends: Array  # [2, powers]: by which x and y are corrected.

    def __call__(self, points: Array) -> Array:
        turned: Array = (points - self.centre) @ self.turn
        return np.asarray(turned - self._bend(turned))

    def back(self, straight: Array) -> Array:
        turned = straight
        for _ in range(8):
            turned = straight + self._bend(turned)
        return np.asarray(turned @ self.turn.T + self.centre)

    def _bend(self, turned: Array) -> Array:
        shares = (turned / self.reach).clip(-1.3, 1.3)
        return np.stack([_terms(shares[..., ::-1]) @ self.bends[0], _terms(shares) @ self.bends[1]], axis=-1)


def straightening_of(across: Sequence[Array], down: Sequence[Array], height: float) -> Straightening:
    """From rows of points that should be level, and others that should be upright. There is at least one."""
    points = np.concatenate([*across, *down])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    runs = np.array([*(row[-1] - row[0] for row in across), *((row[-1] - row[0])[::-1] * (1, -1) for row in down)])
    angles, lengths = np.arctan2(runs[:, 1], runs[:, 0]), np.hypot(*runs.T)
    order = np.argsort(angles)
    angle = angles[order[np.searchsorted(np.cumsum(lengths[order]), lengths.sum() / 2)]]
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    reach = np.maximum(np.abs((points - centre) @ turn).max(axis=0), 4 * height)
    bends = [
        _fitted([((row - centre) @ turn)[:, ::way] for row in rows], reach[::way], height)
        for rows, way in ((down, -1), (across, 1))
    ]
    return Straightening(centre, turn, reach, np.array(bends))


def neighbours(centres: Array, axis: int, height: float) -> list[Array]:
    """Each centre with the next one to its right (axis 0) or under it (1), as a row of two points."""
    starts = centres[:: len(centres) // _MOST_NEIGHBOURS + 1]
    steps = centres[None] - starts[:, None]
    along, aside = steps[..., axis], np.abs(steps[..., 1 - axis])
    cost = np.where((along > 0.7 * height) & (aside < _CONE * along), along + 8 * aside, np.inf)
    return [
        np.array([start, centres[row.argmin()]]) for start, row in zip(starts, cost, strict=True) if row.min() < np.inf
    ]


def _terms(shares: Array) -> Array:
    along, aside = shares[..., 0], shares[..., 1]
    powers = [[np.ones_like(each), each, each * each, each * each * each] for each in (along, aside)]
    return np.stack([powers[0][first] * powers[1][second] for first, second in _POWERS.tolist()], axis=-1)


def _fitted(rows: Sequence[Array], reach: Array, height: float) -> Array:
    """The bend that leaves each row of points at one y."""
    bend: Array = np.zeros(len(_POWERS))
    if not rows:
        return bend
    points, counts = np.concatenate(rows), np.array([len(row) for row in rows])
    table = np.column_stack([_terms(points / reach), points[:, 1]])
    table -= np.repeat(np.add.reduceat(table, np.cumsum(counts) - counts) / counts[:, None], counts, axis=0)
    terms, rises, weights = table[:, :-1], table[:, -1], np.ones(len(table))
    for _ in range(5):
        bend = np.linalg.solve((terms.T * weights) @ terms + np.diag(_STIFFNESS), terms.T @ (weights * rises))
        weights = 1 / (1 + ((rises - terms @ bend) / (_STRAY * height)) ** 2)
    return bend
