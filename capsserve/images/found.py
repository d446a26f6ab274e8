"""The writing that a search has found, and the finder's view of its strokes."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from .crops import Line
from .planes import Array, bounds, warp, window

_FAINTEST_INK = 26  # Of 255, in the finder's mask.
_WIDE = 0.8  # Writing of this width to its height may be more than one digit.


@dataclass(frozen=True)
class Patch:
    """A part of the upright picture, in grey and at some scale."""

    pixels: Array
    left: float  # In the picture's pixels, as are the rest.
    top: float
    across: float  # The size of one of its pixels.
    down: float

    @property
    def to_picture(self) -> Array:
        return np.array([[self.across, 0, self.left], [0, self.down, self.top], [0, 0, 1]])

    def outward(self, line: Line) -> Line:
        """A line of this patch, in the picture."""
        return line.scaled(self.across, self.down, self.left, self.top)

    def inward(self, line: Line) -> Line:
        return line.scaled(1 / self.across, 1 / self.down, -self.left / self.across, -self.top / self.down)


@dataclass(frozen=True)
class Found:
    patch: Patch  # The line's surroundings, finely enough to read.
    line: Line  # In the patch.
    ink: Patch  # The finder's chances of ink, from 0 to 255.
    presence: float  # The chance that this is writing.
    rival: float  # The chance that there is another number.

    def ink_box(self) -> tuple[Line, bool]:
        """The upright box of the line's strokes, in the patch, and whether it has room for a second character."""
        own = self.strokes()
        x, y, width, height = bounds(own)
        in_picture = self.ink.outward(Line(x + width / 2, y + height / 2, width, height, 0, self.line.light))
        if max(in_picture.length, in_picture.height) < self.patch.outward(self.line).height / 2:
            return replace(self.line, angle=0), True
        return self.patch.inward(in_picture), width > _WIDE * height or not own[:, x : x + width].any(axis=0).all()

    def strokes(self) -> Array:
        """The mask of the strokes that reach into the line."""
        line = self.ink.inward(self.patch.outward(self.line))
        near, far = window(line.box(0.1)), window(line.box(0.8))
        written = np.zeros_like(self.ink.pixels)
        written[far] = self.ink.pixels[far] > max(_FAINTEST_INK, self.ink.pixels[near].max(initial=0) // 3)
        count, numbered = cv2.connectedComponents(written)
        strokes, touched = np.asarray(numbered, np.int32), np.zeros(count, bool)
        touched[strokes[near]], touched[0] = True, False
        return touched.take(strokes)

    def clean(self, cut: Array, to_patch: Array) -> Array:
        """A levelled cut of the patch, without what the finder takes for paper or print."""
        to_mask = np.linalg.inv(self.ink.to_picture) @ self.patch.to_picture @ np.vstack([to_patch, (0, 0, 1)])
        mask = cv2.dilate(warp(self.ink.pixels, to_mask[:2], (cut.shape[1], len(cut))), np.ones((3, 3), np.uint8))
        cleaned: Array = cut * ((mask - np.float32(_FAINTEST_INK)) / 64).clip(0, 1)
        return cleaned
