"""What is printed around the writing: boxes, combs, table walls, ruling and labels."""

import math
from random import Random

import numpy as np

from .canvas import Canvas
from .glyphs import Glyph, from_font, from_strokes
from .sources import Sources
from .styles import LABELS
from .writing import Writing

Extent = tuple[float, float, float, float]  # Left, top, right and bottom, in digit heights.
Segment = tuple[float, float, float, float]

_NARROWEST_BOX = 0.78  # Width to height, of one that stands alone. A narrower rectangle is a square 0.


def print_form(canvas: Canvas, writing: Writing, page: Extent, random: Random) -> None:
    pen = min(0.13, math.exp(random.gauss(-3.2, 0.45)))
    left, top, right, bottom = writing.extent
    # Writing often touches the line that it stands on, and now and then crosses it.
    above = top - (random.uniform(0.08, 0.6) if random.random() < 0.85 else random.uniform(-0.08, 0.08))
    below = bottom + (random.uniform(0.05, 0.55) if random.random() < 0.7 else random.uniform(-0.18, 0.05))
    # A rule that the writer took no notice of. Unlike a strike, it is straight and long.
    if random.random() < (0.25 if "," in writing.labels else 0.1):
        y = random.triangular(top - 0.1, bottom + 0.1, bottom)
        rule = page[0], y, page[2], y
        if random.random() < (0.2 if "," in writing.labels else 0.5):
            y = random.uniform(top + 0.15, bottom)
            canvas.rule([(page[0], y, page[2], y)], min(max(pen, 0.045), writing.pen))
        else:
            dots = _dashes(rule, random.uniform(0.12, 0.35), random.uniform(0.1, 0.55))
            canvas.rule(dots, random.choice([pen, random.uniform(0.05, 0.1)]))
    if writing.pitch:
        if random.random() < 0.25:  # Boxes that the digits fill.
            above, below = top - random.uniform(0.05, 0.18), bottom + random.uniform(0.05, 0.18)
        _cells(canvas, writing.pitch, (left, above, right, below), pen, random)
        return
    if right - left > 1.5 and random.random() < 0.03:  # The number runs on through a wall.
        x = right - random.uniform(0.1, 1.3)
        canvas.rule([(x, page[1], x, page[3])] * (page[3] - page[1] > 1.7), min(pen, 0.7 * writing.pen))
    before, after = left - _clearance(random), right + _clearance(random)
    squared = 18 if page[3] - page[1] > 2 else 5  # Squared paper is mostly photographed with room around the writing.
    kind = random.choices(["none", "underline", "box", "table", "ruled", "squared"], [30, 22, 14, 20, 9, squared])[0]
    if kind == "underline":
        start, stop = (before, after) if random.random() < 0.4 else (page[0], page[2])
        canvas.rule(_maybe_dashed((start, below, stop, below), random), pen)
    elif kind == "box":
        widening = max(0, _NARROWEST_BOX * (below - above) - (after - before)) / 2
        before, after = before - widening, after + widening
        canvas.draw([_box((before, above, after, below), random.choice([0, 0, 0.25]))], pen)
    elif kind == "table":
        rows = [y for y in (above - _clearance(random) * (random.random() < 0.4), below) if random.random() < 0.75]
        if random.random() < 0.3:
            rows += _repeats(below, below - above, page[1], page[3])
        columns = [x for x in (before, after) if random.random() < 0.75]
        if page[3] - page[1] < 1.6 and random.random() < 0.8:  # A wall no taller than the digits would be a 1.
            columns = []
        if random.random() < 0.3:  # Double walls.
            step = random.uniform(0.12, 0.4)
            columns += [x + math.copysign(step, x - left) for x in columns]
            rows += [below + step] * (random.random() < 0.5)
        canvas.rule([(page[0], y, page[2], y) for y in rows], pen, random.choice([1, 1, 0.4]))
        canvas.rule([(x, page[1], x, page[3]) for x in columns], pen * random.uniform(0.8, 1.6))
    elif kind in ("ruled", "squared"):
        step = random.uniform(1.1, 2.5) if random.random() < 0.5 else random.uniform(0.2, 1.3)
        segments = [(page[0], y, page[2], y) for y in _repeats(below, step, page[1], page[3])]
        if kind == "ruled" and page[3] - page[1] > 1.5 and step < 1 and random.random() < 0.4:  # The pad lay sideways.
            kind, segments = "squared", []
        if kind == "squared":
            segments += [(x, page[1], x, page[3]) for x in _repeats(random.random(), step, page[0], page[2])]
        canvas.rule(segments, min(pen, 0.6 * writing.pen) * random.choice([1, 1, 0.4]), random.uniform(0.2, 0.65))


def print_labels(canvas: Canvas, sources: Sources, writing: Writing, page: Extent, random: Random) -> None:
    """Words before, after, over or under the writing, or elsewhere on the page."""
    font = random.choice(random.choice(sources.fonts))
    left, top, right, bottom = writing.extent
    for _ in range(random.choice([1, 1, 2, 4])):
        size = random.uniform(0.25, 0.9)
        label = from_font(font, random.choice(LABELS) + random.choice(["", ":"])).moved(size, yy=size)
        width, gap = label.box[2], random.uniform(0.45, 1.4)
        anywhere = random.uniform(page[0] - width / 2, page[2] - width / 2)
        x, y = random.choice(
            [
                (left - gap - width, bottom - size * random.uniform(1, 1.4)),
                (right + gap, bottom - size * random.uniform(1, 1.4)),
                (left + random.uniform(-1.5, 1), top - size * 1.3 - random.uniform(0.05, 0.6)),
                (left + random.uniform(-1.5, 1), bottom + random.uniform(0.2, 0.8)),
                (anywhere, random.uniform(bottom + 0.4, max(bottom + 0.4, page[3]))),
                (anywhere, random.uniform(top - 0.4, min(top - 0.4, page[1])) - size),
            ]
        )
        canvas.draw([label.moved(x=x, y=y)], 0)


def sprinkle(canvas: Canvas, page: Extent, random: Random) -> None:
    """Dust, far smaller than a written point unless it is far from the line."""
    for _ in range(random.choice([1, 2, 4, 12, 40]) if page[3] - page[1] > 3 else random.choice([1, 2, 4])):
        x, y = random.uniform(page[0], page[2]), random.uniform(page[1], page[3])
        if 0.75 < y < 1.15 and random.random() < 0.6:  # There, a speck is likelier a point.
            continue
        size = random.uniform(0.01, 0.03 if 0.2 < y < 1.3 else 0.14)
        reach = size * random.choice([0, 1])
        canvas.rule([(x, y, x + random.gauss(0, reach), y + random.gauss(0, reach))], size, random.uniform(0.3, 1))


def _cells(canvas: Canvas, pitch: float, extent: Extent, pen: float, random: Random) -> None:
    _, above, right, below = extent
    first, last = -random.choice([0, 0, 0, 1, 3]), math.ceil(right / pitch - 0.15) + random.choice([0, 0, 1, 3])
    last += last - first < 2 and pitch < _NARROWEST_BOX * (below - above)
    walls = [place * pitch for place in range(first, max(last, 1) + 1)]
    kind = random.choice(["comb", "comb", "shared", "shared", "shared", "separate", "separate"])
    if kind == "separate":
        inset, radius = random.uniform(0.03, 0.09) * pitch, random.choice([0, 0, 0.2])
        canvas.draw([_box((x + inset, above, x + pitch - inset, below), radius) for x in walls[:-1]], pen)
        return
    tip = below - random.uniform(0.2, 0.7) if kind == "comb" else above
    dashing = random.random() < 0.12
    segments = [(walls[0], y, walls[-1], y) for y in ([below] if kind == "comb" else [above, below])]
    for x in walls:
        segments += _dashes((x, tip, x, below), 0.16) if dashing else [(x, tip, x, below)]
    canvas.rule(segments, pen)


def _box(extent: Extent, radius: float) -> Glyph:
    left, top, right, bottom = extent
    angles = np.linspace(0, math.pi / 2, 4)
    centres = (right - radius, bottom - radius), (left + radius, bottom - radius), (left + radius, top + radius)
    corners = [
        np.column_stack(
            [x + radius * np.cos(angles + turn * math.pi / 2), y + radius * np.sin(angles + turn * math.pi / 2)]
        )
        for turn, (x, y) in enumerate([*centres, (right - radius, top + radius)])
    ]
    return from_strokes([np.concatenate([*corners, corners[0][:1]])])


def _clearance(random: Random) -> float:
    return random.triangular(0.03, 0.8, 0.35) if random.random() < 0.65 else random.uniform(0.7, 3.5)


def _repeats(through: float, step: float, start: float, stop: float) -> list[float]:
    return [
        through + step * count for count in range(int((start - through) // step), int((stop - through) // step) + 1)
    ]


def _maybe_dashed(segment: Segment, random: Random) -> list[Segment]:
    return (
        _dashes(segment, random.uniform(0.12, 0.35), random.uniform(0.05, 0.6)) if random.random() < 0.35 else [segment]
    )


def _dashes(segment: Segment, period: float, filled: float = 0.4) -> list[Segment]:
    x, y, end_x, end_y = segment
    count = max(1, round(math.hypot(end_x - x, end_y - y) / period))
    across, down = (end_x - x) / count, (end_y - y) / count
    return [(x + n * across, y + n * down, x + (n + filled) * across, y + (n + filled) * down) for n in range(count)]
