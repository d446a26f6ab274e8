"""Tables composed from collected digits: ruled in each way, seen in each way, and with totals that may be wrong."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from capsserve import Recognizer
from capsserve.images.planes import Array
from tests.harness.camera import photograph
from tests.harness.composing import Glyph
from tests.harness.situations import Writer, blank_slip, cell, scanned_in_colour

RULINGS = ("ruled", "columns", "unruled", "drawn")
VIEWS = ("straight", "skewed", "bent", "at an angle", "upside down")
Texts = list[list[str]]

_WIDTH, _HEIGHT, _MARGIN, _DIGIT = 170, 64, 90, 32


def numbers(rng: np.random.Generator, rows: int, columns: int, empty: float = 0.1) -> Texts:
    """Each column has a length of its own, and every third has a decimal."""
    lengths = rng.integers(2, 4, columns).tolist()

    def number(column: int) -> str:
        digits = str(rng.integers(10 ** (lengths[column] - 1), 10 ** lengths[column]))
        return f"{digits[:-1]}.{digits[-1]}" if column % 3 == 2 else digits

    return [[number(column) * (rng.random() > empty) for column in range(columns)] for _ in range(rows)]


def written_table(texts: Texts, ruling: str, glyphs: Sequence[Glyph], rng: np.random.Generator) -> Array:
    """Its darkness, from 0 to 1. Texts with letters are printed."""
    xs, ys = (_MARGIN + step * np.arange(count + 1) for step, count in ((_WIDTH, len(texts[0])), (_HEIGHT, len(texts))))
    size = int(xs[-1]) + _MARGIN, int(ys[-1]) + _MARGIN
    writer, printed = Writer(glyphs, rng, size), Image.new("L", size)
    for (row, column), text in np.ndenumerate(np.array(texts)):
        x, y = float(xs[column]), float(ys[row] + _HEIGHT / 2)
        if re.search("[A-Za-z]", text):
            ImageDraw.Draw(printed).text((x + 14, y), text, 255, ImageFont.load_default(26), "lm")
        else:
            writer.write(text, x + rng.uniform(14, 36), y + rng.uniform(-5, 6), _DIGIT * rng.uniform(0.9, 1.15))
    down = [np.linspace((x, ys[0]), (x, ys[-1]), 6) for x in xs] * (ruling != "unruled")
    across = [np.linspace((xs[0], y), (xs[-1], y), 6) for y in ys] * (ruling in ("ruled", "drawn"))
    for rule in [*down, *across]:
        writer.stroke(*(rule + rng.normal(0, 2.5 * (ruling == "drawn"), rule.shape)), pen=1 + (ruling == "drawn"))
    return np.asarray(0.85 * np.maximum(writer.ink, np.asarray(printed) / np.float32(255)))


def seen(darkness: Array, view: str, rng: np.random.Generator) -> bytes:
    height, width = darkness.shape
    if view == "skewed":
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(2, 7) * rng.choice([-1, 1]), 1)
        darkness = cv2.warpAffine(darkness, turn, (width, height))
    if view == "bent":
        ys, xs = np.indices(darkness.shape, np.float32)
        sag = rng.uniform(20, 45) * (np.sin(xs / width * np.pi) - 0.5) * (0.4 + ys / height)
        darkness = cv2.remap(darkness, np.asarray(xs), (ys + sag).astype(np.float32), cv2.INTER_LINEAR)
    if view == "at an angle":
        corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
        moved = (0.85 * corners + rng.uniform(0, 0.15, (4, 2)) * (width, height)).astype(np.float32)
        darkness = cv2.warpPerspective(darkness, cv2.getPerspectiveTransform(corners, moved), (width, height))
    return photograph(np.rot90(darkness, 2 * (view == "upside down")), rng)


class SumOutcome(NamedTuple):
    right: bool  # Every number is read as it is written.
    flagged: bool


def sums_on_slips(
    model: Recognizer, glyphs: Sequence[Glyph], count: int, wrong: bool, checked: bool = True
) -> Iterator[SumOutcome]:
    """Three addends and their total. A `wrong` one has a slip in one digit, as a lost carry leaves."""
    names, blank = ["first", "second", "third", "total"], blank_slip()
    regions = [{"name": name, "box": cell(row, 2), "type": "integer"} for row, name in enumerate(names)]
    template = {"regions": regions, "checks": [{"sum": names[:3], "equals": "total"}] * checked}
    for seed in range(count):
        writer = Writer(glyphs, rng := np.random.default_rng(seed))
        addends = rng.integers(10, 1000, 3).tolist()
        texts = [*map(str, addends), str(sum(addends) + wrong * rng.choice([-10, -2, -1, 1, 2, 10, 100]))]
        for row, text in enumerate(texts):
            left, top, _, height = cell(row, 2)
            writer.write(text, left + rng.uniform(25, 50), top + height / 2 + rng.uniform(-4, 4), rng.uniform(38, 48))
        answer = model.predict(scanned_in_colour(writer.on(blank), rng, turned=False), template=template)
        read = [field.text for field in (answer.fields or {}).values()]
        yield SumOutcome(read == texts, any(each.code == "sum_mismatch" for each in answer.warnings))
