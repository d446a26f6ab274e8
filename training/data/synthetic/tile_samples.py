"""Batches for the finder: scenes at every scale, with their ink and their lines."""

import math
from random import Random

import numpy as np
import torch

from capsserve.images.planes import Array
from capsserve.images.settings import CELL, LINE_MAPS, TILE
from capsserve.images.tiles import finder_planes

from ..batches import TileBatch
from .scenes import Framing, Scene, WrittenLine, choose_writing, compose
from .sources import Sources

# A batch holds pictures of one of these shapes, as rows and columns, so that little of it is padding.
_SHAPES = ((128, 128), (128, 128), (96, 128), (128, 96), (64, 128), (48, 128), (48, 128))
_EMPTY = 0.22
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
            if random.random() < 0.75:
                if height > width or (height == width and random.random() < 0.4):
                    width -= random.randrange(width // 2)
                else:
                    height -= random.randrange(height // 2)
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
        scale = min(size) * random.uniform(0.25, 0.95)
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
    writing = choose_writing(sources, room, random, boxed=0.4 if empty else 0.25)
    left, top, right, bottom = writing.extent
    length = (right - left) / (bottom - top)
    angle = random.gauss(0, 0.025) if strip or random.random() < 0.7 else random.uniform(-0.3, 0.3)
    if not running_out:
        scale = min(scale, width / length)
    spare = width - scale * length, max(0, height - scale * (1 + length * abs(math.sin(angle))))
    x, y = (
        side / 2 + free * min(0.5, max(-0.5, random.gauss(0, 0.25))) for side, free in zip(size, spare, strict=True)
    )
    if empty and random.random() < 0.4:  # A close-up of a corner, as after a false alarm.
        scale = random.uniform(25, 80)
        x = width / 2 + random.choice([-1, 1]) * scale * (length / 2 + random.uniform(0, 0.8))
        y = height / 2 - scale * random.uniform(0.3, 0.9)
    framing = Framing(size, (x, y), scale, angle + math.pi * (random.random() < 0.02))
    return compose(sources, writing, framing, random, empty)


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
