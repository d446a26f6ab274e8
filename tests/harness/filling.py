"""Fill in the sample form with collected digits, and scan or photograph it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from capsserve.images.decode import Decoded
from capsserve.images.planes import Array, rescale
from capsserve.images.settings import Limits
from capsserve.model import find_writing
from capsserve.reading.printed_fields import PrintedField, as_regions, find_fields
from tests.harness.camera import encode, photograph
from tests.harness.composing import Glyph

BLANK = Path(__file__).parents[2] / "samples/exam/blank.png"
VIEWS = ("straight", "skewed", "upside down", "photographed")
_MILLIMETRE = 200 / 25.4


def printed_fields(form: Path | bytes) -> list[PrintedField]:
    return find_fields(Decoded(form, Limits()), find_writing)


def empty_fields(blank: Path) -> list[PrintedField]:
    return [field for field in printed_fields(blank) if field.empty]


def template_of(blank: Path, fields: list[PrintedField]) -> dict[str, Any]:
    """As `capsserve template` makes it."""
    return {"reference": str(blank), "regions": [region.to_json() for region in as_regions(fields)]}


def fill(fields: list[PrintedField], glyphs: Sequence[Glyph], rng: np.random.Generator) -> tuple[Array, list[str]]:
    """The page's darkness, and each field's text. A comb is full, and one other field in ten is left empty."""
    page = 1 - np.asarray(cv2.imread(str(BLANK), cv2.IMREAD_GRAYSCALE), np.float32) / 255
    texts = []
    for (left, top, width, height), cells, *_ in fields:
        count = cells if cells > 1 else rng.integers(1, min(6, width // 70) + 1) * (rng.random() > 0.1)
        chosen, size = [glyphs[index] for index in rng.integers(len(glyphs), size=count)], rng.uniform(38, 52)
        x = left + rng.uniform(12, 30)
        for place, glyph in enumerate(chosen):
            ink = rescale(glyph.ink, size * rng.uniform(0.9, 1.1) / max(glyph.ink.shape)).clip(0, 1)
            if cells > 1:
                x = left + (place + 0.5) * width / cells - ink.shape[1] / 2 + rng.uniform(-5, 5)
            y = top + (height - len(ink)) / 2 + rng.uniform(-5, 5)
            under = page[round(y) :, round(x) :][: len(ink), : ink.shape[1]]
            np.maximum(under, 0.85 * ink, out=under)
            x += ink.shape[1] + size * rng.uniform(0.05, 0.3)
        texts.append("".join(glyph.label for glyph in chosen))
    return page, texts


def seen(page: Array, view: str, rng: np.random.Generator) -> bytes:
    height, width = page.shape
    if view == "photographed":
        corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
        moved = (0.85 * corners + rng.uniform(0, 0.15, (4, 2)) * (width, height)).astype(np.float32)
        return photograph(cv2.warpPerspective(page, cv2.getPerspectiveTransform(corners, moved), (width, height)), rng)
    if view == "skewed":
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.choice([-2, 2]), 1)
        turn[:, 2] += rng.choice([-3, 3], 2) * _MILLIMETRE
        page = cv2.warpAffine(page, turn, (width, height))
    return encode(255 * (1 - np.rot90(page, 2 if view == "upside down" else 0)))
