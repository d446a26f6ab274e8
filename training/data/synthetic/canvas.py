"""Draw glyphs and printed lines into pixels."""

from collections.abc import Iterable

import cv2
import numpy as np

from capsserve.images.planes import Array

from .glyphs import Glyph

_FINE = 2  # Everything is drawn at this multiple of the final size.
_FRACTION_BITS = 3


class Canvas:
    """One layer of a picture, on which things are placed in digit heights."""

    def __init__(self, size: tuple[int, int], to_pixels: Array) -> None:
        self._size = size
        self._matrix = (to_pixels * _FINE - [[0, 0, 0.5], [0, 0, 0.5]]).astype(np.float32)
        self._scale = float(np.hypot(*self._matrix[:, 1]))
        self._pixels: Array = np.zeros((size[1] * _FINE, size[0] * _FINE), np.uint8)
        self.used = False

    def draw(self, glyphs: Iterable[Glyph], pen: float, level: float = 1.0) -> None:
        strokes = []
        for glyph in glyphs:
            if glyph.ink is None:
                strokes += np.split(self._fixed_point(glyph.points), glyph.breaks)
            else:
                self._paste(glyph)
        self._stroke(strokes, pen, level)

    def rule(self, segments: Iterable[tuple[float, float, float, float]], pen: float, level: float = 1.0) -> None:
        """Straight lines, each from x, y to x, y."""
        ends = np.array(list(segments), np.float32).reshape(-1, 2)
        if len(ends):
            self._stroke(list(self._fixed_point(ends).reshape(-1, 2, 2)), pen, level)

    def fill(self, corners: Iterable[tuple[float, float]]) -> None:
        points = self._fixed_point(np.array(list(corners), np.float32))
        cv2.fillConvexPoly(self._pixels, points, (255,), cv2.LINE_AA, _FRACTION_BITS)
        self.used = True

    def widen(self, width: float, angle: float) -> None:
        """Widen as a broad nib does: strokes across `angle` swell, and those along it stay hairlines."""
        reach = round(width * self._scale / 2)
        if reach:
            nib = np.zeros((2 * reach + 1,) * 2, np.uint8)
            x, y = round(reach * np.cos(angle)), round(reach * np.sin(angle))
            cv2.line(nib, (reach - x, reach - y), (reach + x, reach + y), (1,))
            self._pixels = cv2.dilate(self._pixels, nib)

    def coverage(self) -> Array:
        """The share of each final pixel that is inked."""
        covered: Array = cv2.resize(self._pixels, self._size, interpolation=cv2.INTER_AREA) * np.float32(1 / 255)
        return covered

    def _fixed_point(self, points: Array) -> Array:
        moved: Array = cv2.transform(points[None], self._matrix * 2**_FRACTION_BITS)[0].astype(np.int32)
        return moved

    def _stroke(self, strokes: list[Array], pen: float, level: float) -> None:
        if not strokes:
            return
        width = pen * self._scale
        # OpenCV's smooth lines come out about a pixel wider than asked. One that should be thinner is paler instead.
        shade = 255 * level * min(1, 0.3 + width / 1.6)
        cv2.polylines(self._pixels, strokes, False, (shade,), max(1, round(width - 0.8)), cv2.LINE_AA, _FRACTION_BITS)
        self.used = True

    def _paste(self, glyph: Glyph) -> None:
        assert glyph.ink is not None
        assert glyph.ink_to_points is not None
        corners = cv2.transform(glyph.points[None], self._matrix)
        x, y, width, height = cv2.boundingRect(corners)
        reach = 2 + round(0.06 * self._scale)
        left, top = max(0, x - reach), max(0, y - reach)
        under = self._pixels[top : max(0, y + height + reach), left : max(0, x + width + reach)]
        if not under.size:
            return
        matrix = self._matrix[:, :2] @ glyph.ink_to_points
        matrix[:, 2] += self._matrix[:, 2] - (left, top)
        shrinking = round(1 / float(np.hypot(*matrix[:, 1])))
        ink = cv2.blur(glyph.ink, (shrinking, shrinking)) if shrinking > 1 else glyph.ink
        np.maximum(under, cv2.warpAffine(ink, matrix, under.shape[::-1]), out=under)
        self.used = True
