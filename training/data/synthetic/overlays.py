"""What is put on a number after it was written: a highlighter's band, or a stamp."""

import math
from random import Random

import numpy as np

from .canvas import Canvas
from .glyphs import from_font, from_strokes, from_style
from .sources import Sources
from .styles import CAPITALS
from .writing import Writing


def highlight(canvas: Canvas, writing: Writing, random: Random) -> None:
    left, top, right, bottom = writing.extent
    start, stop = left - random.uniform(-0.1, 0.6), right + random.uniform(-0.1, 0.6)
    middle, half = (top + bottom) / 2 + random.gauss(0, 0.15), random.uniform(0.3, 0.75)
    lean, rise = random.gauss(0.1, 0.15), random.gauss(0, 0.1)
    upper = [(start + lean, middle - half + rise), (stop + lean, middle - half - rise)]
    canvas.fill([*upper, (stop - lean, middle + half - rise), (start - lean, middle + half + rise)])


def stamp(canvas: Canvas, sources: Sources, writing: Writing, random: Random) -> None:
    """Two rings with letters between them, and a word across the middle."""
    left, top, right, bottom = writing.extent
    x, y = random.uniform(left, right), (top + bottom) / 2 + random.gauss(0, 0.7)
    radius, pen = random.uniform(1.3, 3), random.uniform(0.04, 0.1)
    font = random.choice(random.choice(sources.fonts)) if sources.fonts else None
    turns = np.linspace(0, math.tau, 40)
    ring = np.column_stack([np.cos(turns), np.sin(turns)])
    canvas.draw([from_strokes([ring * radius * share + (x, y) for share in (1, 0.65)])], pen)

    size, tilt = 0.22 * radius, random.gauss(0, 0.4)
    places = [(0.72 * radius * math.sin(turn), -0.72 * radius * math.cos(turn), turn) for turn in turns[:-2:2].tolist()]
    places += [(step * size * math.cos(tilt), step * size * math.sin(tilt), tilt) for step in (-2, -1, 0, 1)]
    for across, down, turn in places:
        letter = from_font(font, random.choice("ACDEHINOPRSTU")) if font else None
        letter = (letter or from_style(random.choice(CAPITALS), 0, random)).moved(y=-1)
        cos, sin = size * math.cos(turn), size * math.sin(turn)
        canvas.draw([letter.moved(cos, -sin, x + across, sin, cos, y + down)], pen)
