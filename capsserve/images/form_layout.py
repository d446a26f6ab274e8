"""What the finder sees of a form, blank or filled in: its tables, its rules and its handwritten numbers."""

from typing import NamedTuple

import numpy as np

from .decode import Decoded
from .grids import find_grids, pieces_on
from .grids.rules import rules_in
from .line_maps import LIKELY, PRINTED
from .looks import look_over
from .planes import Array
from .search import find_numbers
from .tiles import Finder

_SIDE = 1200  # At which an A4 form's usual fields hold digits of the height that the finder reads best.
_DIGIT = 17


class FormLayout(NamedTuple):
    """In shares of the picture's width and height."""

    tables: list[Array]  # The corners of each one's cells, [rows + 1, columns + 1, 2].
    rules: list[Array]  # Those that run across, each a row of points.
    pieces: Array  # The centres of all writing and print,
    numbers: Array  # and of the handwritten numbers.


def layout_of(picture: Decoded, finder: Finder) -> FormLayout:
    look = look_over(picture, finder, _SIDE)
    seen, height = [each for each in look.detections if each.presence >= LIKELY], _DIGIT * look.ink.down
    written = [(each.line.x, each.line.y) for each in seen if each.number > 0.5 and each.printed < PRINTED]
    # Where there are numbers, the grid is the one that they would be read in.
    tables = [table.corners for table in find_numbers(picture, finder).tables] if written else []
    pieces = pieces_on(seen, look)
    for corners in (grid.corners() for grid in find_grids(pieces, look, height, blank=True)):
        if not any(_overlap(corners, other) for other in tables):
            tables.append(corners)
    return FormLayout(
        [corners / picture.size for corners in tables],
        [rule / picture.size for rule in rules_in(look, height)[0]],
        pieces.centres / picture.size,
        np.reshape(written, (-1, 2)) / picture.size,
    )


def _overlap(*tables: Array) -> bool:
    starts, ends = (np.array([end(corners, axis=(0, 1)) for corners in tables]) for end in (np.min, np.max))
    return bool((ends.min(axis=0) - starts.max(axis=0) > 0.1 * (ends - starts).min(axis=0)).all())
