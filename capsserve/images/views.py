"""Parts of a picture at any scale, turned so that its writing is upright."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from .crops import Line
from .decode import Decoded
from .pixels import grey_of
from .planes import Array, Box, resized, window


@dataclass(frozen=True)
class Patch:
    """A part of the page, which is the picture turned back by `angle` about its origin."""

    pixels: Array
    left: float
    top: float
    across: float  # The page's pixels to one of these.
    down: float
    angle: float = 0.0

    @property
    def to_picture(self) -> Array:
        straight = np.array([[self.across, 0, self.left], [0, self.down, self.top], [0, 0, 1.0]])
        return turning(self.angle) @ straight if self.angle else straight

    def around(self, line: Line, margin: float) -> "Patch":
        """A copy of what surrounds a line of the page, by `margin` digit heights."""
        rows, columns = window(self.inward(line).box(margin))
        if not (pixels := self.pixels[rows, columns].copy()).size:
            return self
        return replace(
            self, pixels=pixels, left=self.left + columns.start * self.across, top=self.top + rows.start * self.down
        )

    def turned_round(self) -> "Patch":
        """The same pixels, on the page turned half a turn."""
        rows, columns = self.pixels.shape
        left, top = -self.left - columns * self.across, -self.top - rows * self.down
        return Patch(cv2.flip(self.pixels, -1), left, top, self.across, self.down, self.angle + math.pi)

    def outward(self, line: Line) -> Line:
        """A line of this patch, on the page."""
        return line.scaled(self.across, self.down, self.left, self.top)

    def inward(self, line: Line) -> Line:
        return line.scaled(1 / self.across, 1 / self.down, -self.left / self.across, -self.top / self.down)


def turning(angle: float) -> Array:
    """The 3x3 matrix that turns points clockwise."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


class Views:
    """Decodes no more finely, and no more often, than the patches need."""

    def __init__(self, decoded: Decoded, first_side: int) -> None:
        self._decoded = decoded
        self._coloured: Array = decoded.view(first_side)  # It is grey too, if the picture is.
        self._grey: Array = grey_of(self._coloured)

    def colours(self, box: Box, angle: float) -> Array | None:
        """Coarsely, what a box of the page covers, [H, W, 3]. None if the picture is grey."""
        if self._coloured.ndim < 3:
            return None
        scale = self._coloured.shape[1] / self._decoded.size[0]
        left, top, right, bottom = (round(scale * side) for side in _bounds(box, angle))
        return self._coloured[window((left, top, right - left, bottom - top))]

    def in_colour(self, patch: Patch) -> Array:
        if self._coloured.shape[1] < self._grey.shape[1]:
            self._coloured = self._decoded.view(max(self._grey.shape))
        scales = np.divide(self._coloured.shape[1::-1], self._decoded.size)
        to_source = scales[:, None] * patch.to_picture[:2]
        to_source[:, 2] += to_source[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from the centres of pixels.
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, patch.pixels.shape[::-1]
        return cv2.warpAffine(self._coloured, to_source, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def patch(self, box: Box, scale: float, angle: float = 0.0, exactly: bool = True) -> Patch:
        """Cut a box out of the page at `scale`. Unless `exactly`, its own pixels are kept if not many more."""
        if not angle:
            return self._straight(box, scale, exactly)
        width, height = self._decoded.size
        # Only as much of the box as the picture reaches into.
        left, top, right, bottom = _bounds((0, 0, width, height), -angle)
        left, top = max(left, box[0]), max(top, box[1])
        box = left, top, max(1, min(right, box[0] + box[2]) - left), max(1, min(bottom, box[1] + box[3]) - top)
        left, top, right, bottom = _bounds(box, angle)
        straight = self._straight((left, top, right - left, bottom - top), scale, exactly)
        step = straight.across
        patch = Patch(straight.pixels, box[0], box[1], step, step, angle)
        to_straight = (np.linalg.inv(straight.to_picture) @ patch.to_picture)[:2]
        to_straight[:, 2] += to_straight[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from the centres of pixels.
        size, paper = (math.ceil(box[2] / step), math.ceil(box[3] / step)), float(np.median(straight.pixels[::8, ::8]))
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(straight.pixels, to_straight, size, flags=flags, borderValue=(paper,))
        return Patch(pixels, box[0], box[1], step, step, angle)

    def _straight(self, box: Box, scale: float, exactly: bool) -> Patch:
        width, height = self._decoded.size
        side = min(1, scale if exactly else 0.6 * scale) * max(width, height)
        if max(self._grey.shape) < 0.9 * side:
            self._grey = self._decoded.view(math.ceil(side), grey=True)
        rows, columns = self._grey.shape
        across, down = columns / width, rows / height
        left, top = min(max(0, int(box[0] * across)), columns - 1), min(max(0, int(box[1] * down)), rows - 1)
        right, bottom = math.ceil((box[0] + box[2]) * across), math.ceil((box[1] + box[3]) * down)
        pixels = np.ascontiguousarray(self._grey[top : max(top + 1, bottom), left : max(left + 1, right)])
        wide, high = pixels.shape[1] / across, len(pixels) / down
        if exactly or across > 2 * scale:
            pixels = resized(pixels, (max(1, round(wide * scale)), max(1, round(high * scale))))
        return Patch(pixels, left / across, top / down, wide / pixels.shape[1], high / len(pixels))


def _bounds(box: Box, angle: float) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of a box that is turned about the origin."""
    x, y, width, height = box
    if not angle:
        return x, y, x + width, y + height
    xs, ys = turning(angle)[:2, :2] @ [[x, x + width, x, x + width], [y, y, y + height, y + height]]
    return math.floor(xs.min()), math.floor(ys.min()), math.ceil(xs.max()), math.ceil(ys.max())
