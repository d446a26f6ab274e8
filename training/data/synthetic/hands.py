"""A writer: whose shapes they use, how they slant and space them, and with which pen."""

import math
from random import Random

from capsserve.images.planes import Array
from capsserve.reading.alphabet import DIGITS, FRACTIONS, OTHER

from . import styles
from .glyphs import Glyph, curve, from_font, from_strokes, from_style, upright
from .sources import Sources

# How often a writer takes their digits from each source, as strokes for any pen and as the scanned ink itself.
_PEN_SOURCES = {
    "mnist": 34, "swiss": 16, "pendigits": 14, "notary": 9, "usps": 3, "bhmsds": 2, "styles": 18, "square": 1.5,
}  # fmt: skip
_INK_SOURCES = {"mnist": 26, "swiss": 2, "notary": 6, "usps": 1.5, "optdigits": 0.7, "bhmsds": 0.5, "font": 4}
_UNLIKE_DIGITS = "ACDEFHKMNRUVWY"  # O, I, S, Z and their kind would teach that digits are letters.


class Hand:
    def __init__(self, sources: Sources, random: Random, source: str | None = None) -> None:
        """With `source`, a writer of that collection or kind of style, where there is one."""
        self._sources, self._random = sources, random
        known = {*sources.collections, "styles", "square", *(["font"] if sources.fonts else [])}
        known = known & {source} or known
        choices = [
            ((name, table is _PEN_SOURCES), weight)
            for table in (_PEN_SOURCES, _INK_SOURCES)
            for name, weight in table.items()
            if name in known
        ]
        [(self.source, self.uses_pen)] = random.choices(*zip(*choices, strict=True))
        self.printed = self.source == "font"
        self._font = random.choice(random.choice(sources.fonts)) if sources.fonts else None
        self._collection = sources.collections.get(self.source)
        self._samples = random.choice(self._collection.writers) if self._collection else {}
        self._habits: dict[str, Glyph] = {}
        self._constancy = random.choice([0, 0.5, 0.9])
        self._regional = random.choice([0, 0.25, 0.55]) if self.uses_pen else 0
        self.bar_ones = self.uses_pen and random.random() < 0.15  # A 1 is a plain bar, upright whatever the slant.
        self._raised_points = random.choice([0.03] * 5 + [0.9])
        self._sway = random.uniform(0.005, 0.05) if self.source != "square" else 0

        neat = self.printed or self.source == "square"
        self.slant = 0 if neat else random.gauss(0.1, 0.16) if random.random() < 0.75 else random.uniform(0.25, 0.8)
        self.breadth = math.exp(max(-0.4, random.gauss(0, 0.1 if neat else 0.19)))
        if not neat and random.random() < 0.07:
            self.breadth = random.uniform(1.3, 1.8)
        self.unrest = 0 if self.printed else random.uniform(0.3, 1.5)  # Scales how sizes and places vary.
        wavers = not neat and random.random() < (0.1 if self.uses_pen else 0.5)
        self.waver = random.uniform(0.1, 0.25) if wavers else 0  # How the slant varies from digit to digit.
        self.leaning_ones = 0.0 if neat else 0.05 if self.uses_pen else 0.25  # The share with a slant of their own.
        self.pen = (
            min(0.17 * min(self.breadth, 1.2), math.exp(random.gauss(-2.65, 0.36)))
            if self.uses_pen
            else random.uniform(0.07, 0.13)
        )
        if self.uses_pen and not neat and random.random() < 0.08:  # Small, round writing with a gel pen.
            self.pen, self.breadth = random.uniform(0.11, 0.17), random.uniform(1, 1.55)

    def write(self, character: str) -> Glyph:
        """The character, upright, beside digits that run from 0 to 1."""
        random = self._random
        if character in FRACTIONS:
            return self._fraction(*FRACTIONS[character])
        if self.printed and self._font:
            return from_font(self._font, random.choice(_UNLIKE_DIGITS + "*£&") if character == OTHER else character)
        if character == OTHER:
            return self._other()
        if character not in DIGITS:
            return self._sign(character)
        if character not in self._habits or random.random() > self._constancy:
            self._habits[character] = self._digit(character)
        return self._habits[character].bent(self._sway, random)

    def flourish(self, sign: str) -> Glyph:
        random = self._random
        glyph = from_style(random.choice(styles.FLOURISHES[sign]), 0.025, random)
        return glyph.moved(random.uniform(0.7, 1.3), yx=random.gauss(-0.04, 0.08), y=random.gauss(0, 0.06))

    def letter(self, letters: str) -> Glyph | None:
        """One of these as somebody wrote it, if the letters are among the sources."""
        collection = self._sources.collections.get("letters")
        if collection is None or not (samples := collection.writers[0].get(self._random.choice(letters))):
            return None
        return collection.pick(samples, self.uses_pen, self._random)

    def _digit(self, digit: str) -> Glyph:
        random = self._random
        if digit == "1" and self.bar_ones:
            return curve((0, 0), (random.gauss(0, 0.012), 0.5), (0, 1))
        if self._collection and digit in self._samples and random.random() >= self._regional:
            return self._collection.pick(self._samples[digit], self.uses_pen, random)
        if self.source == "square":
            glyph = from_style(random.choice(styles.SQUARE_DIGITS[int(digit)]), random.uniform(0, 0.02), random)
            return glyph.moved(0.55)
        glyph = from_style(random.choice(styles.DIGITS[int(digit)]), random.uniform(0.01, 0.045), random)
        return upright(glyph.moved(random.uniform(0.5, 0.8)), 0.3)

    def _sign(self, sign: str) -> Glyph:
        random = self._random
        small = sign in ".,:"
        glyph = from_style(
            random.choice(styles.SIGNS[sign]),
            0.008 if sign in ".:" else 0.02 if small else 0.045 if sign == "$" else 0.03,
            random,
        )
        if sign == "$" and random.random() < 0.4 and (letter := self.letter("S")) and letter.ink is None:
            bars = glyph.strokes[1:]
            letter = letter.moved(0.62 / max(letter.box[2] - letter.box[0], 0.3), yy=0.8, y=0.1)
            return _joined(letter.moved(x=-letter.box[0]), bars)
        if sign == "," and random.random() < 0.25:  # It hangs under the line.
            return glyph.moved(y=random.uniform(0.03, 0.22))
        if small:
            return glyph.moved(y=-random.uniform(0.15, 0.55) * (sign == "." and random.random() < self._raised_points))
        size = random.uniform(0.8, 1.15) if sign not in "/()" else random.uniform(0.92, 1.1)
        return glyph.moved(size * random.uniform(0.85, 1.2), yy=size, y=0.5 - size / 2 + random.gauss(0, 0.05))

    def _fraction(self, numerator: int, denominator: int) -> Glyph:
        """Small digits on either side of a slash, or over and under a bar."""
        random = self._random
        stacked = random.random() < 0.45
        size = random.uniform(0.38, 0.58 if stacked else 0.68)
        parts = [self._pen_digit(str(digit)).moved(size, yy=size) for digit in (numerator, denominator)]
        upper, lower = (part.moved(x=-(part.box[0] + part.box[2]) / 2, y=-size / 2) for part in parts)
        if stacked:
            reach, apart = random.uniform(0.22, 0.42), size / 2 + random.uniform(0.05, 0.15)
            across, bar = random.gauss(0, 0.04), curve((-reach, random.gauss(0, 0.04)), (reach, random.gauss(0, 0.04)))
        else:
            reach, tall = random.uniform(0.12, 0.4), random.uniform(0.45, 0.68)
            across, apart = 0.35 * size + random.uniform(0.02, 0.16), random.uniform(0.15, 0.36)
            bar = curve((reach, -tall), (random.gauss(0, 0.02), 0), (-reach, tall))
        strokes = [*bar.strokes, *lower.moved(x=across, y=apart).strokes]
        return _joined(upper.moved(x=-across, y=-apart), strokes).moved(y=0.5 + random.gauss(0, 0.06))

    def _pen_digit(self, digit: str) -> Glyph:
        random = self._random
        if self._collection and digit in self._samples:
            glyph = self._collection.pick(self._samples[digit], True, random)
            if glyph.ink is None:
                return glyph.moved(xy=-random.uniform(0, 0.6) * random.random())
        return upright(from_style(random.choice(styles.DIGITS[int(digit)]), 0.02, random).moved(0.65), 0.3)

    def _other(self) -> Glyph:
        random = self._random
        if random.random() < 0.04:  # Or it would pass for one of the fractions that are read.
            return self._fraction(*random.choice([(1, 3), (2, 3), (1, 8), (3, 8), (5, 8), (7, 8), (1, 5)]))
        letter = self.letter(_UNLIKE_DIGITS) if random.random() < 0.75 else None
        if letter and self.uses_pen and random.random() < 0.2:
            return from_style(random.choice(styles.CAPITALS), 0.03, random)
        return letter or from_style(random.choice(styles.OTHER_MARKS), 0.03, random)


def _joined(glyph: Glyph, strokes: list[Array]) -> Glyph:
    return from_strokes([*glyph.strokes, *strokes])
