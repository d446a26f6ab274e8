"""What a writer does to a mistake, or to a box that stays empty."""

from random import Random

import numpy as np

from capsserve.reading.alphabet import CROSSED_OUT, DIGITS

from .glyphs import Glyph, curve, from_strokes
from .writing import Writing


def cross_out_some(writing: Writing, random: Random) -> None:
    """Strike some neighbouring characters through, cross or scribble over one, or put a bare cross in its place."""
    kind = random.choice(["strike", "strike", "strike", "cross", "scribble", "scribble", "bare"])
    count = len(writing.glyphs)
    if not count:
        return
    length = min(count, random.randint(2, 4) if kind == "strike" else random.choice([1, 1, 1, 2]))
    start = random.choice([0, 0, count - length, random.randint(0, count - length)])
    if kind == "strike" and length == 1:  # One line through one digit is how a 7 or a 0 is written.
        kind = "cross"
    places = range(start, start + length)
    if all(writing.labels[place] in DIGITS for place in places):
        cross_out(writing, places, kind, random)


def cross_out(writing: Writing, places: range, kind: str, random: Random) -> None:
    for place in places:
        writing.labels[place] = CROSSED_OUT
    spans = [(writing.glyphs[place].box[0], writing.glyphs[place].box[2]) for place in places]
    if kind == "strike":
        left, right = spans[0][0] - random.uniform(0.03, 0.4), spans[-1][1] + random.uniform(0.03, 0.3)
        rise = random.gauss(0, 0.12)
        for _ in range(random.choice([1, 1, 1, 2, 3])):
            y = random.uniform(0.35, 0.65)
            writing.strokes.append(
                curve((left, y + rise), ((left + right) / 2, y + random.gauss(0, 0.03)), (right, y - rise))
            )
        return
    for place, (left, right) in zip(places, spans, strict=True):
        centre, half = (left + right) / 2, max(0.28, (right - left) / 2) + random.uniform(-0.03, 0.08)
        mark = (_scribble(random) if kind == "scribble" else _cross(random)).moved(half, x=centre)
        if kind == "bare":
            writing.glyphs[place] = mark
        else:
            writing.strokes.append(mark)


def _cross(random: Random) -> Glyph:
    ends = np.array([[-1, 0], [1, 1], [1, 0], [-1, 1]]) + [
        [random.gauss(0, 0.1), random.gauss(0, 0.07)] for _ in range(4)
    ]
    return from_strokes([ends[:2], ends[2:]])


def _scribble(random: Random) -> Glyph:
    turns, upright = random.randint(6, 14), random.random() < 0.4
    sweeps = [(step / (turns - 1) + random.gauss(0, 0.05), step % 2 + random.gauss(0, 0.1)) for step in range(turns)]
    return from_strokes([np.array([(2 * a - 1, b) if upright else (2 * b - 1, a) for a, b in sweeps])])
