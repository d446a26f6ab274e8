"""Words, by hand and in print: what numbers must be told from."""

import math
from pathlib import Path
from random import Random

import cv2

from capsserve.reading.alphabet import OTHER

from .glyphs import Glyph, from_font, from_scan, upright
from .hands import Hand
from .sources import Sources
from .styles import LABELS
from .writing import Writing

_VOWELS, _CONSONANTS = "aaeeeiioouy", "bcddfghkllmmnnprrssttvwz"
_SHORT_LETTERS = "ACEMNORSUVWX"  # In small letters they are half as high as a digit.


def spell(letters: int, random: Random) -> str:
    """Something that looks like a word."""
    if random.random() < 0.2:
        return random.choice(LABELS)[: max(2, letters)]
    start = random.random() < 0.3
    word = "".join(
        random.choice(_VOWELS if (place + start) % 2 and random.random() < 0.85 else _CONSONANTS)
        for place in range(letters)
    )
    word = word if set(word) - set("bgiloszy") else word[1:] + "m"  # Those letters alone may be digits.
    return random.choices([word, word.capitalize(), word.upper()], [5, 4, 1])[0]


def write_word(sources: Sources, hand: Hand, room: float, random: Random) -> Writing:
    """About as long as `room` digit heights: joined up in a script font, or in letters that people wrote."""
    word = spell(max(2, round(room * random.uniform(0.8, 1.5))), random)
    font = random.choice(random.choice(sources.scripts)) if sources.scripts and random.random() < 0.7 else None
    writing, right = Writing(pen=hand.pen), 0.0
    gap = random.uniform(-0.14, 0.03) if font else random.uniform(0, 0.2)
    for letter in word.replace(" ", ""):
        if font:
            glyph = _script_letter(font, letter, hand.uses_pen).bent(0.02, random)
        else:
            low = random.uniform(0.35, 0.5) * (letter.islower() and letter.upper() in _SHORT_LETTERS)
            glyph = (hand.letter(letter.upper()) or hand.write(OTHER)).moved(0.8 - 0.5 * low, yy=1 - low, y=low)
        size = math.exp(random.gauss(0, 0.06))
        glyph = glyph.moved(hand.breadth * size, yy=size, y=1 - size + random.gauss(0, 0.03))
        glyph = glyph.moved(x=right - glyph.box[0])
        if len(writing.glyphs) > 1 and glyph.box[2] > room:
            break
        writing.labels.append(OTHER)
        writing.glyphs.append(glyph)
        right = max(right + 0.15, glyph.box[2] + gap)
    writing.glyphs = [glyph.moved(xy=-0.7 * hand.slant, x=0.35 * hand.slant) for glyph in writing.glyphs]
    return writing


_traced: dict[tuple[Path, str], Glyph] = {}


def _script_letter(font: Path, letter: str, for_pen: bool) -> Glyph:
    """For a pen, only its centre lines."""
    glyph = from_font(font, letter)
    if not for_pen or glyph.ink is None:
        return glyph
    if (font, letter) not in _traced:
        traced, (left, top, right, bottom) = upright(from_scan(cv2.blur(glyph.ink, (2, 2)), True), 0), glyph.box
        size = max(bottom - top, (right - left) / 1.6)
        _traced[font, letter] = traced.moved(size, yy=size, y=(top + bottom - size) / 2)
    return _traced[font, letter]
