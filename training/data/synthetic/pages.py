"""Tiles that show a part of a whole page, turned any way, as a scanner or a camera gives it."""

import math
from random import Random

import cv2
import numpy as np

from capsserve.images.planes import Array

from ..tile_targets import QUARTER_TURNS, Tile, quarter_turned
from . import paper
from .page_layouts import Page
from .sheets import Ruler, Sheet
from .sprites import Sprites

# Digit heights in pixels, and their shares: as the look for size meets them, as they are read, and larger.
_SCALES = {(3.0, 9.0): 22, (9.0, 22.0): 66, (22.0, 42.0): 12}


def page_tile(sprites: Sprites, size: tuple[int, int], random: Random) -> Tile:
    [(least, most)] = random.choices(list(_SCALES), list(_SCALES.values()))
    scale = math.exp(random.uniform(math.log(least), math.log(most)))
    angle = random.choices(
        [random.gauss(0, 0.02), random.gauss(0, 0.12), random.uniform(-0.8, 0.8)], [72, 25, 3 if scale > 12 else 14]
    )[0]
    quarters = random.choices(range(4), QUARTER_TURNS)[0]
    sheet = Sheet((size[1], size[0]) if quarters % 2 else size, scale, angle, random)
    desk = _lay_out(Page(sprites, sheet, random), sheet, random)
    _blemish(sprites, sheet, random)

    ink, light = sheet.seen(sheet.written) * np.float32(1 / 255), random.random() < 0.04
    pixels = _photograph(sheet, ink, desk, random)
    rules = sheet.seen(sheet.across), sheet.seen(sheet.down)
    return quarter_turned(Tile(255 - pixels if light else pixels, sheet.marks_in(light), ink, rules), quarters)


def _lay_out(page: Page, sheet: Sheet, random: Random) -> Array | None:
    """Fill the sheet. Where its edge is in view, returns the mask of what lies beyond."""
    right, bottom = sheet.right, sheet.bottom
    area = [-right - random.uniform(0, 4), -bottom - random.uniform(0, 3), right + 1, bottom + 3]
    if random.random() < 0.15:
        _line_paper(sheet, random)
    if random.random() < 0.04:
        return np.full(sheet.written.shape, 255, np.uint8)
    kind = random.choices([page.table, page.text, page.form, page.jottings], [58, 11, 17, 14])[0]
    if kind == page.jottings:
        area = [-right, -bottom, right, bottom]
    desk = None
    for side in random.sample(range(4), random.choice([0, 0, 1, 1, 2])):  # The writing ends within the tile.
        area[side] = random.uniform(-0.3, 0.9) * (right, bottom)[side % 2] * (1 if side > 1 else -1)
        if side < 2 and random.random() < 0.5:
            desk = np.zeros_like(sheet.written) if desk is None else desk
            beyond = desk if side else desk.T
            beyond[
                : max(0, round(len(beyond) / 2 * (1 + (area[side] - random.uniform(1, 4)) / (right, bottom)[side])))
            ] = 255
        elif side == 1 and desk is None and random.random() < 0.5:
            page.text((-right, -bottom - 1, right, area[1] - 0.5))
    kind((area[0], area[1], area[2], area[3]))
    return desk


def _line_paper(sheet: Sheet, random: Random) -> None:
    """Ruled or squared, whatever is written on it."""
    step, ruler = random.uniform(0.7, 2.6), Ruler(random.uniform(0.02, 0.05), random.uniform(0.15, 0.5))
    for y in np.arange(-sheet.bottom - random.uniform(0, step), sheet.bottom, step).tolist():
        sheet.rule((-sheet.right, y), (sheet.right, y), ruler, counts=step > 1.2)
    if random.random() < 0.35:
        for x in np.arange(-sheet.right - random.uniform(0, step), sheet.right, step).tolist():
            sheet.rule((x, -sheet.bottom), (x, sheet.bottom), ruler, counts=False)


def _blemish(sprites: Sprites, sheet: Sheet, random: Random) -> None:
    """Punched holes, bullets, stamps and dust."""

    def anywhere() -> tuple[float, float]:
        return random.uniform(-sheet.right, sheet.right), random.uniform(-sheet.bottom, sheet.bottom)

    kind = random.random()
    if kind < (0.07 if len(sheet.marks) > 3 else 0.25):
        for _ in range(random.randint(1, 2)):
            sheet.ring(*anywhere(), random.uniform(0.15, 1.1), random.uniform(0.3, 1))
    elif kind > 0.96:
        (x, y), radius, level = anywhere(), random.uniform(2, 4), random.uniform(0.3, 0.8)
        for share in (1, random.uniform(0.65, 0.95)):
            sheet.ring(x, y, radius * share, level, random.uniform(0.05, 0.15))
        word, marks = sprites.pick("printed word", random.randrange(10**6), 5, random), list(sheet.marks)
        sheet.put(word, x, y, min(1, 1.2 * radius / word.length), level)
        sheet.marks = marks
    for _ in range(random.choice([0, 0, 0, 2, 6, 25])):
        sheet.ring(*anywhere(), random.uniform(0.01, 0.11), random.uniform(0.2, 1))


def _photograph(sheet: Sheet, ink: Array, desk: Array | None, random: Random) -> Array:
    shape, scale = ink.shape, sheet.scale
    contrast, clean = random.triangular(0.22, 1.1, 0.8), random.random() < 0.2
    darkness = np.minimum(ink * random.uniform(1, 1.5), 1)
    if not clean:
        pressure = np.abs(paper.clouds(shape, max(2, scale * random.uniform(0.15, 1.5)), random))
        darkness = darkness * np.maximum(1 - 0.4 * random.random() ** 1.5 * pressure, 0.35)
    printed = sheet.seen(sheet.printed) * np.float32(min(1, contrast * random.uniform(0.6, 1.8)) / 255)
    reflectance = (1 - min(contrast, 1) * darkness) * (1 - printed)
    visible = contrast * min(1, 0.2 + scale / 25)
    if random.random() < 0.15:  # The back of the sheet shows through.
        back = np.roll(ink[:, ::-1], random.randrange(len(ink)), axis=0)
        reflectance *= 1 - contrast * random.uniform(0.03, 0.17) * cv2.GaussianBlur(back, (0, 0), 0.4 + 0.05 * scale)
    if not clean and random.random() < 0.2:
        reflectance *= 1 - visible * random.uniform(0.03, 0.25) * paper.pattern(shape, random)
    if desk is not None:
        reflectance += sheet.seen(desk) * np.float32(1 / 255) * (paper.desk(shape, random) - reflectance)
    if clean:
        return np.asarray((reflectance * random.uniform(235, 255)).clip(0, 255).astype(np.uint8))
    blur = random.random() ** 1.5 * min(1.1, 0.2 + scale * 0.04)
    return paper.capture(reflectance * paper.light(shape, random), 0.6 * visible, blur, random)
