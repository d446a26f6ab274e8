"""Compose written numbers from single digits, bare or on a form."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from capsserve.images.planes import Array, bounds, rescale
from capsserve.images.settings import Preparation
from capsserve.images.symbol_inputs import symbol_input
from capsserve.model import find_writing
from tests.harness.camera import encode, photograph

FRAMES = ("boxes", "cells", "comb", "line")  # Separate boxes, boxes that share walls, ticks on a line, a plain line.


class Glyph(NamedTuple):
    ink: Array  # 0 to 1, cut to its bounds.
    label: str


def mnist_glyphs(images: Array, labels: Array) -> list[Glyph]:
    return [
        Glyph(_trimmed(image / np.float32(255), 0), str(label)) for image, label in zip(images, labels, strict=True)
    ]


def handwriting_glyphs(folder: Path) -> list[Glyph]:
    """The clean ink of the files under KIND/LABEL/."""
    paths, as_ink = sorted(folder.glob("*/*/*")), Preparation("ink", 64, stroke_width=0)
    found = ((symbol_input(path, (1, 96, 96), as_ink, find_writing), path.parent.name) for path in paths)
    return [Glyph(_trimmed(each.inputs[0, 0], 0.1), label) for each, label in found if not each.blank]


def compose(glyphs: Sequence[Glyph], layout: str, rng: np.random.Generator) -> bytes:
    """`layout` is "apart", "touching" (one neighbouring pair does), "slanted", or one of FRAMES."""
    height = rng.uniform(20, 64)
    inks = [
        _trimmed(rescale(ink, height * rng.uniform(0.9, 1.1) / max(ink.shape)).clip(0, 1), 0.1) for ink, _ in glyphs
    ]
    margin = round(2 * height)
    page = np.zeros((round(height) + 2 * margin, round(2.2 * height * (len(inks) + 2)) + margin), np.float32)
    printed = np.zeros_like(page)
    if layout in FRAMES[:3]:
        _write_in_cells(page, printed, inks, layout, height, rng)
    else:
        _write_freely(page, inks, int(rng.integers(1, len(inks))) if layout == "touching" else None, height, rng)
    if layout == "line":
        left, _, width, _ = bounds(page > 0.1)
        before, after = (rng.uniform(0.25, 1.4, 2) * height).astype(int)
        y = margin + round(height * rng.uniform(0.92, 1.25))
        printed[y : y + _pen(height, rng), left - before : left + width + after] = 1

    darkness = np.maximum(page * rng.uniform(0.6, 1), printed * rng.uniform(0.35, 1))
    angle = rng.choice([-1, 1]) * rng.uniform(4, 12) if layout == "slanted" else rng.normal(0, 1) * (rng.random() < 0.5)
    darkness = np.pad(darkness, ((len(inks) * margin // 4,) * 2, (0, 0)))
    turn = cv2.getRotationMatrix2D((margin, len(darkness) / 2), angle, 1)
    darkness = _trimmed(cv2.warpAffine(darkness, turn, darkness.shape[::-1]), 0.05)
    darkness = np.pad(darkness, (rng.uniform(0.1, 1, (2, 2)) * height).astype(int))
    return photograph(darkness, rng) if rng.random() < 0.5 else encode(255 * (1 - darkness))


def _write_freely(
    page: Array, inks: list[Array], touching: int | None, height: float, rng: np.random.Generator
) -> None:
    right = round(2 * height)
    for index, ink in enumerate(inks):
        top, left = round(height * (3 + rng.uniform(-0.08, 0.08))) - len(ink), right
        if index == touching:  # Slide it left until the inks meet, and then a little further.
            while left > right - height and not (_under(page, ink, top, left) * ink > 0.3).any():
                left -= 1
            left -= round(height * rng.uniform(0, 0.12))
        else:
            left += round(height * rng.uniform(0.1, 0.6))
        np.maximum(_under(page, ink, top, left), ink, out=_under(page, ink, top, left))
        right = max(right, left + ink.shape[1])


def _write_in_cells(
    page: Array, printed: Array, inks: list[Array], frame: str, height: float, rng: np.random.Generator
) -> None:
    """Now and then a digit touches or crosses its cell, and the last cell may be empty."""
    width, depth = round(height * rng.uniform(1.15, 1.6)), round(height * rng.uniform(1.25, 1.8))
    pen, gap = _pen(height, rng), round(height * rng.uniform(0.12, 0.4)) * (frame == "boxes")
    wall = round(depth * rng.uniform(0.2, 0.5)) if frame == "comb" else depth
    floor = round(3.3 * height)
    for index in range(len(inks) + (not inks or rng.random() < 0.3)):
        left = round(2 * height) + index * (width + gap)
        for x in (left, left + width):
            printed[floor - wall : floor + pen, x : x + pen] = 1
        for y in (floor,) if frame == "comb" else (floor, floor - depth):
            printed[y : y + pen, left : left + width + pen] = 1
        if index < len(inks):
            ink = inks[index]
            room = np.subtract((depth, width), ink.shape) / 2
            stray = rng.uniform(-1, 1, 2) * (room + 0.04 * height) * (1, 0.7)
            top, x = (room + stray + (floor - depth + pen / 2, left + pen / 2)).round().astype(int).tolist()
            np.maximum(_under(page, ink, top, x), ink, out=_under(page, ink, top, x))


def _pen(height: float, rng: np.random.Generator) -> int:
    return max(1, round(height * rng.uniform(0.02, 0.07)))


def _under(page: Array, ink: Array, top: int, left: int) -> Array:
    return page[top : top + ink.shape[0], left : left + ink.shape[1]]


def _trimmed(ink: Array, threshold: float) -> Array:
    x, y, width, height = bounds(ink > threshold)
    return ink[y : y + height, x : x + width]


def numbers(glyphs: Sequence[Glyph], layout: str, count: int, seed: int = 0) -> tuple[list[bytes], list[str]]:
    """Rows of two to six digits and their texts. Every layout gets the same digits."""
    choosing, drawing = (np.random.default_rng([seed, stream]) for stream in range(2))
    rows = [[glyphs[i] for i in choosing.integers(len(glyphs), size=choosing.integers(2, 7))] for _ in range(count)]
    return [compose(row, layout, drawing) for row in rows], ["".join(glyph.label for glyph in row) for row in rows]
