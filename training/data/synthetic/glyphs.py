"""One character's shape, from a scan, a pen's path, a style or a font."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.morphology import skeletonize

from capsserve.images.planes import Array, bounds

_CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
_BLEND = (np.linspace(0, 1, 7)[:, None] ** np.arange(4)) @ _CATMULL_ROM
_TRACING_SIZE = 48  # Scans are enlarged to this before they are thinned.
_FONT_SIZE = 56


@dataclass(frozen=True)
class Glyph:
    """Points are x right and y down, in digit heights. They are a pen's strokes, or the outline of scanned `ink`."""

    points: Array  # [N, 2]
    breaks: tuple[int, ...] = ()  # Where a new stroke starts.
    ink: Array | None = None  # uint8
    ink_to_points: Array | None = None  # 2x3

    def moved(self, xx: float = 1, xy: float = 0, x: float = 0, yx: float = 0, yy: float = 1, y: float = 0) -> "Glyph":
        """The glyph under the affine map whose two rows these are."""
        matrix = np.array([[xx, xy, x], [yx, yy, y]], np.float32)
        placing = None
        if self.ink_to_points is not None:
            placing = matrix[:, :2] @ self.ink_to_points
            placing[:, 2] += matrix[:, 2]
        return Glyph(cv2.transform(self.points[None], matrix)[0], self.breaks, self.ink, placing)

    def bent(self, amount: float, random: Random) -> "Glyph":
        """Swayed by slow waves, as no hand repeats itself. Scanned ink stays as it is."""
        if self.ink is not None or not amount:
            return self
        waves = np.array([random.gauss(0, 3) for _ in range(8)], np.float32).reshape(2, 4)
        phases = np.array([random.uniform(0, math.tau) for _ in range(4)], np.float32)
        sway = np.sin(self.points @ waves + phases)
        return Glyph(self.points + (sway[:, :2] + sway[:, 2:]) * np.float32(amount), self.breaks)

    @functools.cached_property
    def box(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        xs, ys = self.points.T.tolist()
        return min(xs), min(ys), max(xs), max(ys)

    @property
    def strokes(self) -> list[Array]:
        return np.split(self.points, self.breaks)


def spline(points: Array) -> Array:
    """A smooth curve through the points."""
    padded = np.concatenate([points[:1], points, points[-1:]])
    return np.concatenate([_BLEND @ padded[start : start + 4] for start in range(len(points) - 1)])


def from_strokes(strokes: list[Array]) -> Glyph:
    breaks = tuple(np.cumsum([len(stroke) for stroke in strokes[:-1]], dtype=int).tolist())
    return Glyph(np.concatenate(strokes).astype(np.float32), breaks)


def curve(*points: tuple[float, float]) -> Glyph:
    return from_strokes([spline(np.array(points))])


def from_style(style: str, tremor: float, random: Random) -> Glyph:
    """See `styles` for the notation."""
    controls, blend, breaks = _parse(style)
    shaken = controls + np.array([random.gauss(0, tremor) for _ in range(controls.size)], np.float32).reshape(-1, 2)
    return Glyph(blend @ shaken, breaks)


@functools.cache
def _parse(style: str) -> tuple[Array, Array, tuple[int, ...]]:
    """The control points, the matrix that blends them into curves, and where the pen is lifted."""
    controls = np.array([point.split(",") for point in style.split() if "," in point], np.float32) / 100
    identity, strokes, used = np.eye(len(controls)), [], 0
    for stroke in style.split("|"):
        parts = []
        for index, part in enumerate(stroke.split(";")):
            start, used = used - (index > 0), used + len(part.split())
            parts.append(spline(identity[start:used]))
        strokes.append(np.concatenate(parts))
    blend = from_strokes(strokes)
    return controls, blend.points, blend.breaks


def from_scan(image: Array, thinned: bool) -> Glyph:
    """Light ink on black, to its centre lines or to the ink itself."""
    x, y, width, height = bounds(image > image.max() // 5)
    scale = _TRACING_SIZE / max(width, height, 1)
    ink = cv2.copyMakeBorder(image[y : y + max(height, 1), x : x + max(width, 1)], 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    ink = cv2.resize(ink, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    ink = cv2.convertScaleAbs(ink, alpha=255 / max(1, int(ink.max())))
    if not thinned:
        return _from_ink(ink)
    # A high threshold keeps the small loops of bold writing open.
    skeleton = skeletonize(ink > (150 if ink.mean() > 70 else 90)).view(np.uint8)  # type: ignore[no-untyped-call]
    outlines, _ = cv2.findContours(skeleton, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    strokes = [_smoothed(outline[:, 0]) for outline in outlines if len(outline) > 8]
    return from_strokes(strokes) if strokes else _from_ink(ink)


def _smoothed(outline: Array) -> Array:
    """A closed walk along a line of pixels, without their steps."""
    wrapped = np.concatenate([outline[-1:], outline, outline[:3]]).astype(np.float32)
    smooth: Array = ((wrapped[:-2] + wrapped[1:-1] + wrapped[2:]) / 3)[::2]
    return smooth


def _from_ink(ink: Array) -> Glyph:
    outlines, _ = cv2.findContours((ink > ink.max() // 2).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = np.concatenate([outline[::3, 0] for outline in outlines] or [np.zeros((1, 2))]).astype(np.float32)
    return Glyph(points, (), ink, np.eye(2, 3, dtype=np.float32))


def upright(glyph: Glyph, straighten: float = 0.7) -> Glyph:
    """One digit high from y = 0, and with this share of its slant taken out, so that a writer can add their own."""
    left, top, right, bottom = glyph.box
    scale = 1 / max(bottom - top, (right - left) / 1.6, 1e-3)
    centred = glyph.points - glyph.points.mean(axis=0)
    slant = straighten * float(np.clip(centred[:, 0] @ centred[:, 1] / (centred[:, 1] @ centred[:, 1] + 1e-6), -1, 0.5))
    return glyph.moved(scale, -slant * scale, (slant * top - left) * scale, 0, scale, 0.5 - (top + bottom) / 2 * scale)


@functools.cache
def from_font(font: Path, text: str) -> Glyph:
    """Set as in print, beside digits that run from 0 to 1."""
    face = _face(font)
    left, top, right, bottom = map(int, face.getbbox(text))
    image = Image.new("L", (right - left + 4, bottom - top + 4))
    ImageDraw.Draw(image).text((2 - left, 2 - top), text, 255, face)
    _, digit_top, _, baseline = face.getbbox("1")
    scale = 1 / max(baseline - digit_top, 1)
    return _from_ink(np.asarray(image)).moved(scale, 0, 0, 0, scale, (top - 2 - digit_top) * scale)


@functools.cache
def _face(font: Path) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font, _FONT_SIZE)
