"""What stands on a page, as far as the lie of a table shows in it: numbers, words and print."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..line_maps import Detection
from ..looks import Look
from ..planes import Array, window
from ..settings import CELL, LINE_MAPS

_PRINT = LINE_MAPS.index("print")
_SHORTEST_PRINT = 3  # In cells of the maps.


class Pieces(NamedTuple):
    centres: Array  # [N, 2]
    lengths: Array
    is_number: Array

    def only(self, chosen: Array) -> "Pieces":
        return Pieces(*(each[chosen] for each in self))


def pieces_on(detections: Sequence[Detection], look: Look) -> Pieces:
    """These lines in their order, and then the look's printed words."""
    printed = (look.maps[_PRINT] > 0.5).view(np.uint8)
    for each in detections:
        printed[window(look.ink.inward(each.line).scaled(1 / CELL, 1 / CELL, 0, 0).box(0.1))] = 0
    _, _, stats, centres = cv2.connectedComponentsWithStats(printed)
    words = np.flatnonzero(stats[1:, cv2.CC_STAT_WIDTH] >= _SHORTEST_PRINT) + 1
    rows = np.reshape([(each.line.x, each.line.y, each.line.length, each.number) for each in detections], (-1, 4))
    return Pieces(
        np.concatenate([rows[:, :2], look.on_page(centres[words])]),
        np.concatenate([rows[:, 2], stats[words, cv2.CC_STAT_WIDTH] * CELL * look.ink.across]),
        np.concatenate([rows[:, 3] > 0.5, np.zeros(len(words), bool)]),
    )
