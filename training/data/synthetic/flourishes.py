"""What a pen adds that is no part of the number: rings, underlines, ticks and crosses."""

import math
from random import Random

from .glyphs import Glyph, curve
from .writing import Writing


def flourishes(writing: Writing, random: Random) -> list[Glyph]:
    left, top, right, bottom = writing.extent
    kind, is_free = random.random(), not (writing.pitch or writing.on_screen)
    if kind < 0.06 and right - left < 4 and not writing.pitch:
        return [_ring(writing, random)]
    marks = [_underline(writing, random)] if 0.06 < kind < 0.16 else []
    if 0.14 < kind < 0.2:
        under = (left + right) / 2 + random.gauss(0, 0.4), bottom + random.uniform(0.9, 2.2)
        marks += _cross(*under, random.uniform(0.3, 0.6), random)
    elif is_free and writing.is_number and (0.1 < kind < 0.115 or 0.2 < kind < 0.22):  # It has been checked.
        size = random.uniform(0.2, 0.42)
        beside = right + size + random.uniform(0.05, 0.5), bottom - random.uniform(-0.25, 0.4)
        marks += random.choice([_cross, _cross, _tick])(*beside, size, random)
    elif is_free and writing.is_number and 0.22 < kind < 0.228:  # Degrees, or a closing mark. It is no 0.
        x, y, size = right + random.uniform(0.15, 0.35), top + random.uniform(0, 0.2), random.uniform(0.06, 0.13)
        marks.append(curve(*((x + size * math.cos(turn), y + size * math.sin(turn)) for turn in range(8))))
    return marks


def pencilled_check(writing: Writing, random: Random) -> list[Glyph]:
    """A second reader's cross or dagger, as large as a digit and in line with them. It is paler than they are."""
    left, top, right, bottom = writing.extent
    size, lean = random.uniform(0.3, 0.55), random.uniform(-0.1, 0.6)
    gap = random.uniform(0.2, 0.9)
    x, y = right + gap if random.random() < 0.85 else left - gap, random.uniform(top + 0.35, bottom + 0.1)
    up, reach, fall = size * random.uniform(0, 0.6), random.uniform(0.12, 0.4), random.gauss(0.2, 0.4)
    stem = curve((x + lean * size, y - size), (x + random.gauss(0, 0.04), y), (x - lean * size, y + size))
    x, y = x + lean * up, y - up
    return [stem, curve((x - reach, y - fall * reach), (x + reach * random.uniform(0.5, 1.2), y + fall * reach))]


def _ring(writing: Writing, random: Random) -> Glyph:
    left, top, right, bottom = writing.extent
    x, y = (left + right) / 2, (top + bottom) / 2
    across = max((right - left) / 2 * random.uniform(1.15, 1.4) + random.uniform(0.1, 0.35), 0.6)
    down, start = (bottom - top) * random.uniform(0.68, 1.05), random.uniform(0, math.tau)
    unrest, sweep = random.uniform(0, 0.06), random.uniform(0.92, 1.15) * math.tau
    turns = [(start + sweep * step / 12, 1 + random.gauss(0, unrest)) for step in range(13)]
    return curve(*((x + across * r * math.cos(a), y + down * r * math.sin(a)) for a, r in turns))


def _underline(writing: Writing, random: Random) -> Glyph:
    left, _, right, bottom = writing.extent
    rise = random.gauss(0.05, 0.12)
    y = bottom + random.uniform(0.08, 0.6) + abs(rise)
    start, stop = left + random.uniform(-0.5, 0.3), right + random.uniform(-0.2, 0.5)
    return curve((start, y + rise), ((left + right) / 2, y + random.gauss(0, 0.06)), (stop, y - rise))


def _cross(x: float, y: float, size: float, random: Random) -> list[Glyph]:
    turn = random.choice([0, math.pi / 4, math.pi / 4]) + random.gauss(0, 0.2)
    angles = turn, turn + math.pi / 2 + random.gauss(0, 0.25)
    arms = [(size * math.cos(angle), size * math.sin(angle)) for angle in angles]
    return [curve((x - across, y - down), (x + across, y + down)) for across, down in arms]


def _tick(x: float, y: float, size: float, random: Random) -> list[Glyph]:
    foot, reach = (x - 0.3 * size, y + size), random.uniform(1.2, 3) * size
    return [curve((x - size, y + 0.1 * size), foot), curve(foot, (x + 0.7 * reach, y - reach))]
