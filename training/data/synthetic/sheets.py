"""The part of a sheet of paper that a tile shows. Things are put on it in digit heights from the tile's centre."""

import math
from dataclasses import replace
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from capsserve.images.crops import Line
from capsserve.images.planes import Array, warp

from ..tile_targets import Mark
from .sprites import SPRITE_SCALE, Sprite

_FINE = 2  # Everything is drawn at this multiple of the final size.
_FRACTION_BITS = 3


class Ruler(NamedTuple):
    width: float  # In digit heights.
    level: float
    dashes: float = 0.0  # Their period.
    wobble: float = 0.0  # Of a line that is drawn by hand.


class Sheet:
    def __init__(self, size: tuple[int, int], scale: float, angle: float, random: Random) -> None:
        self.scale, self._size, self._angle, self._random = scale, size, angle, random
        cos, sin = math.cos(angle), math.sin(angle)
        shear = random.gauss(0, 0.04) * (random.random() < 0.4)  # As a page in perspective has.
        self._turn = np.array([[cos, -sin], [sin, cos]]) @ np.array([[1, shear], [0, 1]])
        half = np.abs(np.linalg.inv(self._turn)) @ np.divide(size, 2) + 1
        self.right, self.bottom = (half / scale).tolist()
        self._origin = np.ceil(half * _FINE)
        shape = 2 * int(self._origin[1]), 2 * int(self._origin[0])
        self.written, self.printed, self.across, self.down = (np.zeros(shape, np.uint8) for _ in range(4))
        self._bend = random.uniform(0, 0.5) * (random.random() < 0.3), random.uniform(0.05, 0.2), random.uniform(0, 7)
        self.marks: list[Mark] = []

    def put(self, sprite: Sprite, x: float, y: float, size: float, level: float = 1, squeeze: float = 1) -> None:
        """With its centre at x, y."""
        length = sprite.length * size * squeeze
        if abs(x) - length / 2 > self.right or abs(y) - size > self.bottom:
            return
        y += self._sag(x)
        zoom = size * self.scale * _FINE / SPRITE_SCALE
        rows, columns = max(1, round(len(sprite.ink) * zoom)), max(1, round(sprite.ink.shape[1] * zoom * squeeze))
        ink = cv2.resize(sprite.ink, (columns, rows), interpolation=cv2.INTER_AREA if zoom < 0.6 else cv2.INTER_LINEAR)
        left = round(self._origin[0] + x * self.scale * _FINE - columns / 2)
        top = round(self._origin[1] + y * self.scale * _FINE - rows / 2)
        layer = self.printed if sprite.printed and not sprite.is_number else self.written
        under = layer[max(0, top) : max(0, top + rows), max(0, left) : max(0, left + columns)]
        if under.size:
            part = ink[max(0, -top) :, max(0, -left) :][: len(under), : under.shape[1]]
            np.maximum(under, cv2.convertScaleAbs(part, alpha=level), out=under)
        (xx, xy), (yx, yy) = self._turn.tolist()
        centre = self._size[0] / 2 + (xx * x + xy * y) * self.scale, self._size[1] / 2 + (yx * x + yy * y) * self.scale
        line = Line(*centre, length * self.scale, size * self.scale, self._angle)
        self.marks.append(Mark(line, sprite.is_number, sprite.printed))

    def rule(self, start: tuple[float, float], end: tuple[float, float], ruler: Ruler, counts: bool = True) -> None:
        """Across or down, from left to right or top to bottom. One that `counts` is a rule that the finder marks."""
        reach = self.right + 1, self.bottom + 1
        (x, y), (end_x, end_y) = (
            [max(-limit, min(limit, value)) for value, limit in zip(point, reach, strict=True)]
            for point in (start, end)
        )
        if not (length := math.hypot(end_x - x, end_y - y)):
            return
        points = np.linspace((x, y), (end_x, end_y), 2 + int(length / 1.5))
        points[:, 1] += self._bend[0] * np.sin(self._bend[1] * points[:, 0] + self._bend[2])
        if ruler.wobble:
            drift = np.cumsum([self._random.gauss(0, ruler.wobble) for _ in points])
            points[:, int(end_x - x > end_y - y)] += (drift - drift.mean()).clip(-0.25, 0.25)
        strokes = points[None]
        if ruler.dashes * self.scale > 2:
            places = (np.arange(length / ruler.dashes)[:, None] + (0, 0.3)) * ruler.dashes / length * (len(points) - 1)
            strokes = np.stack([np.interp(places, np.arange(len(points)), axis) for axis in points.T], axis=-1)
        width = ruler.width * self.scale * _FINE
        self._stroke(self.printed, strokes, 255 * ruler.level * min(1, 0.3 + width / 1.6), max(1, round(width - 0.8)))
        if counts:
            self._stroke(self.across if end_x - x > end_y - y else self.down, points[None], 255, _FINE)

    def ring(self, x: float, y: float, radius: float, level: float, width: float | None = None) -> None:
        """Filled, if it has no `width`."""
        x, y, radius = (np.array([x, y, radius]) * self.scale * _FINE + (*self._origin, 0)).astype(int).tolist()
        pen = cv2.FILLED if width is None else max(1, round(width * self.scale * _FINE))
        cv2.circle(self.printed, (int(x), int(y)), int(radius), (255 * level,), pen, cv2.LINE_AA)

    def seen(self, layer: Array) -> Array:
        """A layer as the tile shows it."""
        back = np.linalg.inv(self._turn)
        to_layer = np.column_stack([back, self._origin - back @ np.multiply(self._size, _FINE / 2)])
        fine = warp(layer, to_layer, (_FINE * self._size[0], _FINE * self._size[1]))
        return cv2.resize(fine, self._size, interpolation=cv2.INTER_AREA)

    def marks_in(self, light: bool) -> list[Mark]:
        return [mark._replace(line=replace(mark.line, light=True)) for mark in self.marks] if light else self.marks

    def _sag(self, x: float) -> float:
        return self._bend[0] * math.sin(self._bend[1] * x + self._bend[2])

    def _stroke(self, layer: Array, strokes: Array, shade: float, width: int) -> None:
        points = ((strokes * self.scale * _FINE + self._origin) * 2**_FRACTION_BITS).astype(np.int32)
        cv2.polylines(layer, list(points), False, (shade,), width, cv2.LINE_AA, _FRACTION_BITS)
