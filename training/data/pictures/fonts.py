"""Printed digits and letters, from font files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from capsserve.errors import CapsserveError
from capsserve.images.planes import Array

_POINTS = 96


def find_fonts(folder: Path, patterns: Sequence[str]) -> list[list[Path]]:
    """The files of each family."""
    families = [sorted(folder.rglob(pattern)) for pattern in patterns]
    for pattern, files in zip(patterns, families, strict=True):
        if not files:
            raise CapsserveError(f"no font {pattern} under {folder}: install it, or change data.fonts in the recipe")
    return families


def draw_character(font: Path, character: str) -> Array:
    """Ink from 0 to 1, cut to the glyph."""
    face = ImageFont.truetype(font, _POINTS)
    left, top, right, bottom = map(int, face.getbbox(character))
    image = Image.new("L", (right - left + 4, bottom - top + 4))
    ImageDraw.Draw(image).text((2 - left, 2 - top), character, 255, face)
    return np.asarray(image.crop(image.getbbox()), np.float32) / 255
