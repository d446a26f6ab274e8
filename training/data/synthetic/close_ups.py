"""Tiles that show one symbol, one line of writing, or an empty field."""

import math
from random import Random

import cv2
import numpy as np

from capsserve.images.planes import Array
from capsserve.images.settings import MOST_ENLARGED

from ..tile_targets import Mark, Tile, quarter_turned
from .hands import Hand
from .layout import write_drawn, write_ones, write_text
from .scenes import Framing, Scene, choose_writing, compose, scan_scene
from .sources import Sources
from .symbols import write_symbol

THUMBNAIL = 80, 80  # Holds a picture of a few dozen pixels, as far as that is enlarged.

_LONE = 0.42  # The share of pictures, other than strips, that show one large symbol.
_TOO_CLOSE = 0.06
_EMPTY = 0.27
_SMALLEST_DIGIT = 3.5  # Pixels.


def close_up(sources: Sources, size: tuple[int, int], thumbnail: bool, random: Random) -> Tile:
    width, height = size
    if random.random() < (0.6 if thumbnail else 0.04 * (min(size) >= 80)):
        return _tile(scan_scene(sources, size, random))
    if not thumbnail and min(size) >= 80 and random.random() < _TOO_CLOSE:
        return _too_close(sources, size, random)
    if thumbnail or (max(size) < 1.8 * min(size) and random.random() < _LONE):
        return _tile(_lone_scene(sources, size, random))
    sideways = random.random() < (0.75 if height > 1.8 * width else 0.05 * (width < 1.8 * height))
    scene = _line_scene(sources, (height, width) if sideways else size, random)
    if not sideways:
        return _tile(scene)
    if any(len(line.labels) < 2 for line in scene.lines):  # A lone digit is taken as it stands.
        return _tile(_line_scene(sources, size, random))
    return quarter_turned(_tile(scene), random.choice([1, 3]))


def _tile(scene: Scene) -> Tile:
    return Tile(scene.pixels, [Mark(each.line, each.is_number, each.printed) for each in scene.lines], scene.ink)


def _too_close(sources: Sources, size: tuple[int, int], random: Random) -> Tile:
    """Pieces of writing far larger than the tile, as a fine look at a close-up shows them. They are no line."""
    writing, zoom = write_symbol(sources, random), random.uniform(1, 3)
    small = round(size[0] / zoom), round(size[1] / zoom)
    scale = random.uniform(1.7, 2.6) * max(small)
    centre = small[0] / 2 + random.uniform(-0.3, 0.3) * scale, small[1] / 2 + random.uniform(-0.5, 0.5) * scale
    scene = compose(sources, writing, Framing(small, centre, scale, random.gauss(0, 0.1)), random)
    return Tile(cv2.resize(scene.pixels, size, interpolation=cv2.INTER_CUBIC), [])


def _line_scene(sources: Sources, size: tuple[int, int], random: Random) -> Scene:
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
    elif not empty and random.random() < 0.04:
        writing = write_ones(Hand(sources, random), random, random.random() < 0.5)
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
    framing = Framing(size, (x, y), scale, angle + math.pi * (random.random() < 0.08 and len(writing.labels) > 1))
    scene = compose(sources, writing, framing, random, empty)
    if empty and random.random() < 0.25:
        _blot(scene.pixels, random)
    return scene


def _lone_scene(sources: Sources, size: tuple[int, int], random: Random) -> Scene:
    """One symbol as on a drawing canvas or in a close photo: large, at times up to the edges, with any pen."""
    writing = write_drawn(Hand(sources, random), random) if random.random() < 0.2 else write_symbol(sources, random)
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


def _blot(pixels: Array, random: Random) -> None:
    """Specks, as they look from afar and in a close-up."""
    blots, largest = np.zeros_like(pixels), random.choice([1.5, 4, 12])
    for _ in range(random.choice([1, 1, 2, 4]) if largest > 2 else random.randint(1, 50)):
        centre = [round(side * random.random()) for side in pixels.shape[::-1]]
        radius = random.uniform(0.3, 1) * largest
        axes = round(radius), round(radius * random.uniform(0.7, 1))
        cv2.ellipse(blots, centre, axes, random.uniform(0, 180), 0, 360, (random.uniform(70, 255),), cv2.FILLED)
    pixels[:] = pixels * (1 - cv2.GaussianBlur(blots, (0, 0), random.uniform(0.3, 0.4 + largest / 7)) / 255)
