"""The grids of a page's tables, from the rules and the writing that the finder saw."""

from collections.abc import Sequence

import numpy as np

from ..looks import Look
from ..planes import Array
from .grid import Grid as Grid
from .pieces import Pieces
from .pieces import pieces_on as pieces_on
from .ruled import ruled_grid
from .rules import networks_in, rules_in
from .unruled import unruled_grids

_OPEN_COLUMNS = 20  # In digit heights: how far beside its rules a table may go on.
_FEWEST_CELLS_FOR_TWO = 9  # A number or two beside a few rules are a close-up of their fields.


def find_grids(pieces: Pieces, look: Look, height: float, blank: bool = False) -> list[Grid]:
    """`height` is that of a usual digit. With `blank`, ruled grids need hold no number."""
    across, down = rules_in(look, height)
    grids, free = [], np.ones(len(pieces.centres), bool)
    for network in networks_in(across, down, height):  # The smallest first, so that a frame takes only what is left.
        rules = [*network.across, *network.down]
        near = free & _within(pieces.centres, rules, _OPEN_COLUMNS * height)
        if not (blank or pieces.is_number[near].any()):
            continue
        if grid := ruled_grid(network, pieces.only(near), height):
            inside = free & (grid.places(pieces.centres) >= 0).all(axis=1)
            numbers = int(pieces.is_number[inside].sum())
            if blank or numbers > 2 or (numbers and np.prod(grid.shape) >= _FEWEST_CELLS_FOR_TWO):
                grids.append(grid)
                free &= ~inside
                continue
        if network.is_a_box(height):  # A field of a form, or two that stand one over the other.
            free &= ~_within(pieces.centres, rules, 0)
    return [*grids, *([] if blank else unruled_grids(pieces.only(free), across, height))]


def _within(points: Array, rules: Sequence[Array], reach: float) -> Array:
    ends = np.concatenate(rules)
    start, end = np.subtract(ends.min(axis=0), (reach, 0)), np.add(ends.max(axis=0), (reach, 0))
    return np.asarray(((start <= points) & (points <= end)).all(axis=1))
