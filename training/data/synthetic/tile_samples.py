"""Batches for the finder: scenes at every scale, with their ink and their lines."""

import math
from random import Random

import cv2
import numpy as np
import torch

from capsserve.images.crops import Line
from capsserve.images.planes import Array, bounds
from capsserve.images.settings import CELL, LINE_MAPS, MOST_ENLARGED, TILE
from capsserve.images.tiles import finder_planes

from ..batches import TileBatch
from .digit_samples import write_symbol
from .hands import Hand
from .layout import write_text
from .scenes import Framing, Scene, WrittenLine, choose_writing, compose
from .sources import Sources

_THUMBNAIL = 80, 80  # Holds a picture of a few dozen pixels, as far as that is enlarged.
# A batch holds pictures of one of these shapes, as rows and columns, so that little of it is padding.
_SHAPES = ((128, 128), (128, 128), (96, 128), (128, 96), (64, 128), (48, 128), (48, 128), (128, 128), _THUMBNAIL)
_SCANS = {"usps": 3, "optdigits": 2, "bhmsds": 2, "mnist": 2, "swiss": 0.5, "letters": 0.7}
_LONE = 0.42  # The share of pictures, other than strips, that show one large symbol.
_EMPTY = 0.27
_SMALLEST_DIGIT = 3.5  # Pixels. Anything smaller is found on a second, finer look.
_CORE = 0.22  # Digit heights on either side of a line's middle that are marked as the line.


class TileSampler:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def draw(self, size: int, generator: torch.Generator) -> TileBatch:
        random = Random(generator.initial_seed())
        shape = random.choice(_SHAPES)
        batch = self.tiles([shape] * (size * TILE**2 // math.prod(shape)), random)
        return TileBatch(*(tensor.to(generator.device) for tensor in batch))

    def validation(self, count: int) -> TileBatch:
        random = Random(0)
        return self.tiles(random.choices(_SHAPES, k=count), random)

    def tiles(self, shapes: list[tuple[int, int]], random: Random) -> TileBatch:
        """Pictures that nearly fill these shapes."""
        count, (rows, columns) = len(shapes), np.max(shapes, axis=0).tolist()
        images, ink = np.full((count, 2, rows, columns), 0.5, np.float32), np.zeros((count, rows, columns), np.float32)
        maps = np.zeros((count, len(LINE_MAPS), rows // CELL, columns // CELL), np.float32)
        near = np.zeros_like(maps[:, 0])
        for index, (height, width) in enumerate(shapes):
            thumbnail = (height, width) == _THUMBNAIL
            if thumbnail:
                height = width = random.randint(36, height)
            elif random.random() < 0.75:
                if height > width or (height == width and random.random() < 0.4):
                    width -= random.randrange(width // 2)
                else:
                    height -= random.randrange(height // 2)
            if random.random() < (0.6 if thumbnail else 0.04 * (min(width, height) >= 80)):
                scene = _scan_scene(self._sources, (width, height), random)
            elif thumbnail or (width < 1.8 * height and random.random() < _LONE):
                scene = _lone_scene(self._sources, (width, height), random)
            else:
                scene = page_scene(self._sources, (width, height), random)
            images[index, :, :height, :width] = finder_planes(scene.pixels)
            ink[index, :height, :width] = np.minimum(scene.ink * (1.3 / max(float(scene.ink.max()), 0.2)), 1)
            shown = np.s_[..., : -(-height // CELL), : -(-width // CELL)]
            for line in scene.lines:
                _mark(line, maps[index][shown], near[index][shown])
        return TileBatch(*map(torch.as_tensor, (images, ink, maps, near)))


def page_scene(sources: Sources, size: tuple[int, int], random: Random) -> Scene:
    """Writing of any size, anywhere in a picture of this width and height. A long line may run out of it."""
    width, height = size
    strip = width > 1.8 * height
    kind = random.random()
    if kind < (0.75 if strip else 0.25):
        scale = min(size) * random.uniform(0.22, 0.5 if strip and random.random() < 0.35 else 0.95)
    else:
        scale = math.exp(
            random.uniform(math.log(_SMALLEST_DIGIT if kind > 0.85 else 7), math.log(max(12, 0.3 * min(size))))
        )
    running_out = random.random() < 0.1
    room = min(14, width / scale * (1.6 if running_out else 1))
    if not running_out:
        room = (
            room * random.uniform(0.55, 1.1)
            if random.random() < (0.8 if strip else 0.4)
            else min(room, random.uniform(0.5, 3))
        )
    empty = random.random() < _EMPTY
    writing = choose_writing(sources, room, random, boxed=0.55 if empty else 0.33)
    if strip and not empty and random.random() < 0.08:  # From afar, a run of small zeros is much like a printed word.
        text = [*random.choices("123456789", k=random.randint(1, 2)), *"0" * random.randint(2, 6)]
        writing = write_text(Hand(sources, random), text, room, random.uniform(0, 0.25), None, random, small_zeros=0.8)
    if scale < 18 and writing.glyphs[0].ink is None and random.random() < 0.3:  # Small and bold, much as print is.
        writing.pen = max(writing.pen, random.uniform(0.1, 0.17))
    left, top, right, bottom = writing.extent
    length = (right - left) / (bottom - top)
    angle = random.gauss(0, 0.025) if strip or random.random() < 0.7 else random.uniform(-0.3, 0.3)
    if empty and random.random() < 0.5:  # A tilted wall is much like a 1.
        angle = random.gauss(0, 0.07)
    if not running_out:
        scale = min(scale, width / length)
    spare = width - scale * length, max(0, height - scale * (1 + length * abs(math.sin(angle))))
    x, y = (
        side / 2 + free * min(0.5, max(-0.5, random.gauss(0, 0.25))) for side, free in zip(size, spare, strict=True)
    )
    if empty and random.random() < 0.4:  # A close-up of a corner, as after a false alarm.
        scale = math.exp(random.uniform(math.log(12), math.log(80)))
        x = width / 2 + random.choice([-1, 1]) * scale * (length / 2 + random.uniform(0, 0.8))
        y = height / 2 - scale * random.uniform(0.3, 0.9)
    framing = Framing(size, (x, y), scale, angle + math.pi * (random.random() < 0.02))
    scene = compose(sources, writing, framing, random, empty)
    if empty and random.random() < 0.25:
        _blot(scene.pixels, random)
    return scene


def _lone_scene(sources: Sources, size: tuple[int, int], random: Random) -> Scene:
    """One symbol as on a drawing canvas or in a close photo: large, at times up to the edges, with any pen."""
    writing = write_symbol(sources, random)
    if random.random() < 0.04:  # A square 0 is told from a box only by being narrow, which takes many examples.
        writing = write_text(Hand(sources, random, "square"), ["0"], 2, 0.2, None, random)
    left, top, right, bottom = writing.extent
    length = (right - left) / (bottom - top)
    filling = random.uniform(0.25, 0.9) if random.random() < 0.78 else random.uniform(0.9, 1.02)
    scale = filling * min(size[1], size[0] / max(length, 0.3))
    if writing.glyphs[0].ink is None and scale > 36 and random.random() < 0.35:
        writing.pen = random.uniform(0.1, 1.8) / scale
    x, y = (
        side / 2 + max(0, side - taken) * min(0.5, max(-0.5, random.gauss(0, 0.2)))
        for side, taken in zip(size, (scale * length, scale), strict=True)
    )
    framing = Framing(size, (x, y), scale, random.gauss(0, 0.04))
    scene = compose(sources, writing, framing, random, empty=random.random() < _EMPTY / 2)
    if random.random() < 0.2 and writing.pen * scale > 2:
        shrinking = 1 / random.uniform(1.3, MOST_ENLARGED)
        small = cv2.resize(scene.pixels, None, fx=shrinking, fy=shrinking, interpolation=cv2.INTER_AREA)
        scene.pixels[:] = cv2.resize(small, size, interpolation=cv2.INTER_CUBIC)
    return scene


def _scan_scene(sources: Sources, size: tuple[int, int], random: Random) -> Scene:
    """A collected character that was only enlarged, in either polarity."""
    scan, label = sources.pick_scan(_SCANS, random)
    if random.random() < 0.4:
        scan = np.pad(scan, [[round(random.uniform(0, 0.3) * len(scan)) for _ in range(2)] for _ in range(2)])
    blocky = random.random() < 0.15
    ink = cv2.resize(scan, size, interpolation=cv2.INTER_NEAREST_EXACT if blocky else cv2.INTER_CUBIC) / np.float32(255)
    x, y, width, height = bounds(ink >= ink.max() / 3)
    line = Line(x + width / 2, y + height / 2, width, max(height, 0.4 * width), light=random.random() < 0.5)
    paper, contrast = (255, 1.0) if random.random() < 0.6 else (random.uniform(150, 255), random.uniform(0.4, 1))
    pixels = (paper * (1 - contrast * ink)).astype(np.uint8)
    written = WrittenLine(line, [label], [], label.isdigit())
    return Scene(255 - pixels if line.light else pixels, ink, line, [written])


def _blot(pixels: Array, random: Random) -> None:
    """Specks, as they look from afar and in a close-up."""
    blots, largest = np.zeros_like(pixels), random.choice([1.5, 4, 12])
    for _ in range(random.choice([1, 1, 2, 4]) if largest > 2 else random.randint(1, 50)):
        centre = [round(side * random.random()) for side in pixels.shape[::-1]]
        radius = random.uniform(0.3, 1) * largest
        axes = round(radius), round(radius * random.uniform(0.7, 1))
        cv2.ellipse(blots, centre, axes, random.uniform(0, 180), 0, 360, (random.uniform(70, 255),), cv2.FILLED)
    pixels[:] = pixels * (1 - cv2.GaussianBlur(blots, (0, 0), random.uniform(0.3, 0.4 + largest / 7)) / 255)


def _mark(written: WrittenLine, maps: Array, near: Array) -> None:
    line = written.line
    y, x = (np.indices(near.shape, np.float32) + 0.5) * CELL
    slope = math.tan(line.angle)
    along, down = np.abs(x - line.x), line.y + (x - line.x) * slope - y
    half_length = max(line.length * abs(math.cos(line.angle)) / 2, 0.15 * line.height, 0.6 * CELL)
    half_height = max(_CORE * line.height, 0.6 * CELL)
    core = ((half_length - along) / CELL + 0.5).clip(0, 1) * ((half_height - np.abs(down)) / CELL + 0.5).clip(0, 1)
    around = (along < half_length + CELL / 2) & (np.abs(down) < half_height + CELL / 2)
    np.maximum(maps[0], core, out=maps[0])
    for plane, value in zip(
        maps[1:], (written.is_number, line.light, down / line.height, math.log(4 * line.height / TILE)), strict=True
    ):
        np.copyto(plane, value, where=around)
    near[around] = 1
