"""Numbers and words that are drawn once and used on many pages, since a page holds hundreds."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Literal, NamedTuple

import cv2
import numpy as np

from capsserve.images.planes import Array, bounds
from capsserve.reading.alphabet import DIGITS, OTHER

from .canvas import Canvas
from .corrections import cross_out
from .glyphs import from_font, from_style
from .hands import Hand
from .layout import write_number, write_other, write_text
from .scenes import draw_writing
from .sources import Sources
from .styles import CAPITALS
from .texts import number_text
from .words import spell, write_word
from .writing import Writing

Kind = Literal["number", "boxed", "word", "letter", "struck", "printed word", "printed number"]

SPRITE_SCALE = 30  # Pixels to a digit's height.
_MARGIN = 0.5  # Digit heights around the band, for tails and flourishes.
_WRITERS = {"number": 1800, "boxed": 400, "word": 600, "letter": 300, "struck": 100}
_PRINTERS = 400
_IDEOGRAPHS = [bytes((row, cell)) for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF)]  # The common ones.
_SAMPLES = 8  # Of each writer, kind and length.


class Sprite(NamedTuple):
    ink: Array  # uint8, with its band in the middle.
    length: float  # In digit heights.
    is_number: bool
    printed: bool
    pitch: float | None = None  # Of its boxes, whose first wall is `indent` before its ink.
    indent: float = 0.0


class Sprites:
    """Each follows from its key alone, so a batch does not depend on what was drawn before."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._type_faces = [family for family in sources.fonts if family not in sources.scripts]
        self._drawn = functools.cache(self._draw)

    def pick(self, kind: Kind, writer: int, characters: int, random: Random) -> Sprite:
        return self._drawn(kind, writer % _WRITERS.get(kind, _PRINTERS), characters, random.randrange(_SAMPLES))

    def _draw(self, kind: Kind, writer: int, characters: int, sample: int) -> Sprite:
        habits = Random(f"{kind} {writer}")
        if kind in ("printed word", "printed number"):
            return self._print(kind == "printed number", characters, habits, Random(f"{writer} {characters} {sample}"))
        hand, gap = (
            Hand(self._sources, habits),
            habits.choice([habits.uniform(-0.05, 0.25), habits.uniform(0.05, 0.45)]),
        )
        nib = habits.uniform(0.5, 1.1) * hand.pen * (hand.uses_pen and habits.random() < 0.2)
        habits.seed(f"{kind} {writer} {characters} {sample}")
        return _rendered(self._write(kind, hand, characters, gap, habits), nib, habits)

    def _write(self, kind: Kind, hand: Hand, characters: int, gap: float, random: Random) -> Writing:
        if kind == "word":
            return write_word(self._sources, hand, 0.7 * characters, random)
        if kind == "letter":
            writing = write_other(hand, 1, random)
            drawn = from_style(random.choice(CAPITALS), 0.03, random) if random.random() < 0.4 else None
            if letter := drawn or hand.letter("AABBBCCDEFKMNPRTUVWXY"):
                writing = Writing([OTHER], [letter], pen=hand.pen)
            if random.random() < 0.25:
                writing.labels.append(OTHER)
                writing.glyphs.append(hand.write(random.choice("+-")).moved(x=writing.glyphs[0].box[2] + 0.15))
            return writing
        if kind == "boxed" or (characters > 3 and random.random() < 0.4):
            return write_number(hand, characters * (1.3 if kind == "boxed" else 0.7), random, boxed=kind == "boxed")
        text = _figures(characters, random) if kind == "number" else random.choices(DIGITS, k=characters)
        writing = write_text(hand, text, 99, gap, None, random)
        if kind == "struck":
            cross_out(writing, range(characters), "strike" if characters > 1 else "scribble", random)
        return writing

    def _print(self, is_number: bool, characters: int, habits: Random, random: Random) -> Sprite:
        text = "".join(_figures(characters, random)) if is_number else spell(max(2, characters), random)
        if is_number and characters > 3 and habits.random() < 0.5:
            text = "".join(each for each in number_text(characters + 2, random) if len(each) == 1)
        elif not is_number and characters > 3 and habits.random() < 0.4:  # A number in a printed phrase is a word.
            figure = random.randint(1, 10 ** random.randint(1, 4))
            text = random.choice([f"{text} {figure}", f"{text[:2]} {figure}", f"{text} {figure}:", f"{figure}. {text}"])
        families: Sequence[list[Path]] = self._type_faces
        if self._sources.ideographs and habits.random() < 0.2:
            families, codes = self._sources.ideographs, random.choices(_IDEOGRAPHS, k=max(1, characters // 2))
            text = text if is_number else b"".join(codes).decode("gb2312")
        if families:
            glyph = from_font.__wrapped__(habits.choice(habits.choice(families)), text)
            return _rendered(Writing(["0" if is_number else "-"], [glyph], printed=True), 0, random)
        ink = np.zeros((2 * SPRITE_SCALE, 40 * len(text) + 40), np.uint8)
        cv2.putText(ink, text, (15, 45), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (255,), 2, cv2.LINE_AA)
        left, _, width, _ = bounds(ink > 0)
        return Sprite(ink[:, : 2 * left + width], width / SPRITE_SCALE, is_number, True)


def _figures(characters: int, random: Random) -> list[str]:
    """What stands in a table's cell: digits, often with a decimal mark."""
    text = random.choices([*DIGITS, "1", "1"], k=characters)
    if characters > 1 and random.random() < (0.12 if characters == 2 else 0.5):
        text.insert(max(0, characters - random.choice([1, 2, 2])), random.choice("...,"))
    return text


def _rendered(writing: Writing, nib: float, random: Random) -> Sprite:
    left, top, right, bottom = writing.extent
    scale, length = SPRITE_SCALE / (bottom - top), (right - left) / (bottom - top)
    size = math.ceil((length + 2 * _MARGIN) * SPRITE_SCALE), round((1 + 2 * _MARGIN) * SPRITE_SCALE)
    shift = size[0] / 2 - scale * (left + right) / 2, size[1] / 2 - scale * (top + bottom) / 2
    canvas = Canvas(size, np.array([[scale, 0, shift[0]], [0, scale, shift[1]]], np.float32))
    draw_writing(canvas, writing, nib, random)
    canvas.widen(nib, random.gauss(0.2, 0.4))
    pitch = writing.pitch and writing.pitch / (bottom - top)
    ink = (255 * canvas.coverage()).astype(np.uint8)
    return Sprite(ink, length, writing.is_number, writing.printed, pitch, left / (bottom - top))
