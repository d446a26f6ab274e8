"""A line of writing that a search has found, and the finder's view of its strokes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from .crops import Line
from .planes import Array, bounds, warp, window
from .views import Patch

Cell = tuple[int, int, int]  # A table of the page, its row and its column, from 0.

_FAINTEST_INK = 26  # Of 255, in the finder's mask.


@dataclass(frozen=True)
class FoundLine:
    patch: Patch  # The line's surroundings, finely enough to read. The lines of a full page share theirs.
    line: Line  # In the patch.
    ink: Patch  # The finder's chances of ink, from 0 to 255.
    presence: float  # The chance that this is writing.
    number: float  # The chance that it is a number.
    printed: float  # The chance that it is print.
    room: tuple[float, float] = (math.inf, math.inf)  # Digit heights before and after it that are no neighbour's.
    cell: Cell | None = None
    is_disputed: bool = False  # Whether it, or its end, may as well belong to the next cell or field.
    tint: Array | None = None  # The patch in the one colour that hides a stamp or a highlighter on the line.

    @property
    def on_page(self) -> Line:
        return self.patch.outward(self.line)

    def ink_box(self) -> Line:
        """The upright box, in the patch, of the strokes that reach into the line."""
        line = self.ink.inward(self.on_page)
        far = window(line.box(0.8))
        ink, left, top = self.ink.pixels[far], far[1].start, far[0].start
        near = window(line.scaled(1, 1, -left, -top).box(0.1))
        if ink[near].size:
            written = ink > max(_FAINTEST_INK, ink[near].max() // 3)
            count, numbered = cv2.connectedComponents(written.view(np.uint8))
            strokes, touched = np.asarray(numbered, np.int32), np.zeros(count, bool)
            touched[strokes[near]], touched[0] = True, False
            x, y, width, height = bounds(touched.take(strokes))
            if max(width, height) >= line.height / 2:
                box = Line(left + x + width / 2, top + y + height / 2, width, height, 0, line.light)
                return self.patch.inward(self.ink.outward(box))
        return replace(self.line, angle=0)

    def clean(self, cut: Array, to_patch: Array) -> Array:
        """A levelled cut of the patch, without what the finder takes for paper or print."""
        to_mask = np.linalg.inv(self.ink.to_picture) @ self.patch.to_picture @ np.vstack([to_patch, (0, 0, 1)])
        mask = cv2.dilate(warp(self.ink.pixels, to_mask[:2], (cut.shape[1], len(cut))), np.ones((3, 3), np.uint8))
        cleaned: Array = cut * ((mask - np.float32(_FAINTEST_INK)) / 64).clip(0, 1)
        return cleaned


def turned_round(lines: Sequence[FoundLine]) -> list[FoundLine]:
    """The lines of a page that is upside down, on the upright page. Those that shared a patch still do."""
    patches = {id(patch): patch for found in lines for patch in (found.patch, found.ink)}
    turned = {key: patch.turned_round() for key, patch in patches.items()}

    def turn(found: FoundLine) -> FoundLine:
        (rows, columns), (before, after) = found.patch.pixels.shape, found.room
        line = replace(found.line, x=columns - found.line.x, y=rows - found.line.y)
        patch, ink, tint = turned[id(found.patch)], turned[id(found.ink)], found.tint
        tint = None if tint is None else cv2.flip(tint, -1)
        return replace(found, patch=patch, ink=ink, line=line, room=(after, before), tint=tint)

    return list(map(turn, lines))
