"""What a picture of one symbol shows."""

import math
from random import Random

import numpy as np

from capsserve.reading.alphabet import DIGITS, OTHER

from .corrections import cross_out
from .glyphs import Glyph, curve, from_strokes
from .hands import Hand
from .layout import write_pair, write_text
from .sources import Sources
from .writing import Writing

# Beside the hands of written numbers, those that lone digits come in more often.
_FAVOURED_HANDS = {None: 70, "pendigits": 12, "styles": 8, "square": 8, "font": 10, "bhmsds": 2}


def write_symbol(sources: Sources, random: Random, twins: float = 0.0) -> Writing:
    """Mostly one digit. Else a pair, a digit with a neighbour, or something that is no digit."""
    hand, kind, digit = choose_hand(sources, random), random.random(), random.choice(DIGITS)
    if hand.uses_pen and kind > 0.12:  # A large drawing's stroke is thinner, and a marker's bolder, than a number's.
        hand.pen = random.choices([hand.pen, random.uniform(0.02, 0.05), random.uniform(0.12, 0.21)], [70, 21, 9])[0]
    if hand.slant > 0.35:
        hand.slant *= random.choice([0.3, 0.6, 1])
    pitch = random.uniform(0.85, 1.8) if random.random() < 0.12 else None
    if kind < 0.12 and not hand.printed:
        # Twins any nearer are one digit that was traced over.
        return write_pair(hand, random, alike=True) if kind < 0.12 * twins else write_pair(hand, random, nearest=0.05)
    if 0.12 < kind < 0.17:
        text = random.choice([[digit, random.choice(DIGITS)], [random.choice("--+$"), digit], [digit, "."]])
        return write_text(hand, text, 4, random.uniform(0, 0.3), None, random)
    if 0.76 < kind < 0.79:
        return write_tick(random)
    if 0.83 < kind < 0.86:
        return _flagged_one(random)
    if 0.79 < kind < 0.83 and hand.uses_pen:  # Often, because pairs teach that this is a 0 and a 1.
        writing = write_text(hand, ["0"], 2, 0.2, pitch, random)
        writing.strokes.append(_stroke_in_zero(writing.glyphs[0].box, random))
        return writing
    if kind < 0.86:
        return write_text(hand, [digit], 2, 0.2, pitch, random)
    if kind < 0.96:
        return write_text(hand, [OTHER if kind < 0.95 else random.choice("-+=%$")], 2, 0.2, pitch, random)
    writing = write_text(hand, [digit], 2, 0.2, pitch, random)
    if kind < 0.98:
        cross_out(writing, range(1), random.choice(["cross", "scribble", "scribble", "bare"]), random)
        return writing
    doodle = curve(*((random.uniform(0, 1.1), random.random()) for _ in range(random.randint(9, 18))))
    return Writing([OTHER], [doodle], pen=min(hand.pen, 0.08))


def _stroke_in_zero(box: tuple[float, float, float, float], random: Random) -> Glyph:
    """A slash, or the end of the ring where the pen runs on and curls inwards."""
    left, top, right, bottom = box
    if random.random() < 0.75:
        over, inset = random.uniform(-0.12, 0.18), random.uniform(-0.15, 0.25) * (right - left)
        return curve((right - inset, top - over), (left + inset, bottom + over))
    start, bend, end = (left + (right - left) * random.uniform(*span) for span in ((0.5, 0.7), (0.65, 0.9), (0.4, 0.7)))
    depth = random.uniform(0.25, 0.55)
    return curve((start, top + 0.02), (bend, top + 0.45 * depth), (end, top + depth))


def write_tick(random: Random) -> Writing:
    """Its short stroke comes down to the foot, where a 1's would hang from the top. It is mostly in a box."""
    short, long, start = random.uniform(0.15, 0.45), random.uniform(0.35, 0.95), random.uniform(0.35, 0.72)
    strokes = (
        curve((0, start), (short, 1)),
        curve((short, 1), (short + random.uniform(0.4, 0.55) * long, 0.5), (short + long, 0)),
    )
    tick, is_boxed = from_strokes([each.points for each in strokes]), random.random() < 0.6
    left, top, side = random.uniform(-0.25, 0), random.uniform(-0.1, 0.25), random.uniform(0.95, 1.2)
    box = from_strokes([np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * side + (left, top)])
    return Writing([OTHER], [tick], [box] * is_boxed, pen=random.uniform(0.04, 0.11))


def _flagged_one(random: Random) -> Writing:
    """As sans-serif type and neat hands have it: an upright stem and a straight flag, which fonts alone seldom show."""
    length, fall = random.uniform(0.18, 0.6), random.uniform(0.42, 1)
    flag, stem = np.linspace((0, length * math.sin(fall)), (length * math.cos(fall), 0), 6), np.linspace(0, 1, 12)
    foot = flag[-1] + stem[:, None] * (random.gauss(0, 0.02), 1)
    return Writing(["1"], [from_strokes([flag, foot])], pen=random.uniform(0.06, 0.24))


def choose_hand(sources: Sources, random: Random) -> Hand:
    return Hand(sources, random, random.choices(list(_FAVOURED_HANDS), list(_FAVOURED_HANDS.values()))[0])
