"""Comb fields: a bar with ticks on it."""

from dataclasses import replace

import numpy as np

from ..planes import Array, runs
from .lines import MOST_UPRIGHTS, SHORTEST, Line, is_unbroken, measure_line, sweep


def find_comb(contrast: Array, bar: Line, in_box: bool) -> list[Line]:
    """A bar with ticks at its ends or at even steps along it, and those ticks; nothing for any other bar."""
    if bar.evenness <= 0.3 or (in_box and bar.length < 2 * SHORTEST + 16 * bar.width):
        return []
    lines: list[Line] = []
    for side in (-1,) if in_box else (-1, 1):
        ticks = _ticks(contrast, bar, side)
        at_ends = [tick for tick in ticks if np.abs(tick.points[0, 0] - bar.points[[0, -1], 0]).min() < 2 + bar.width]
        paired = not in_box and len(at_ends) == 2 and _as_tall(*at_ends)
        if teeth := _teeth(contrast, bar, ticks, at_ends):
            lines += [bar, *teeth, *at_ends]
        if paired and (lid := _lid(contrast, bar, *at_ends)):
            lines += [bar, lid, *at_ends]
        elif paired and side < 0 and max(at_ends[0].length / 1.6, 10 * bar.width) < bar.length:
            lines += [bar, *at_ends]
    return lines


def _lid(contrast: Array, bar: Line, first: Line, last: Line) -> Line | None:
    """The fourth side of a box, which writing may hide too well for it to be found by itself."""
    heads = [tick.points[-1] - tick.span / tick.length * (bar.width / 2 + 1) for tick in (first, last)]
    lid = replace(bar, points=np.linspace(heads[0], heads[1], len(bar.points)))
    roomy = min(first.length, bar.length) > 8 * bar.width and bar.evenness > 0.5
    return lid if roomy and is_unbroken(contrast, lid) else None


def _ticks(contrast: Array, bar: Line, side: int) -> list[Line]:
    """Lines printed as the bar is that stand square on it: above it for a side of -1, below it for 1."""
    clear = bar.width / 2 + 1
    inked = sweep(contrast, bar, side * np.arange(min(round(1.6 * bar.length), contrast.shape[0])))
    heights = np.cumprod(inked > 0.3 * bar.level, axis=0).sum(axis=0)
    normal = side * bar.span[::-1] * (-1, 1) / bar.length
    ticks = []
    for start, stop in runs(heights > clear + max(3.0, bar.width))[:MOST_UPRIGHTS]:
        tallest = heights[start:stop].max()
        foot = bar.points[start:stop][heights[start:stop] >= 0.8 * tallest].mean(axis=0)
        tick = measure_line(contrast, foot + clear * normal, foot + (tallest - 2) * normal, round(bar.width) + 3)
        square = tick and abs(tick.span @ bar.span) / bar.length < 1 + 0.04 * tick.length
        if tick and square and tick.evenness > 0.5 and tick.is_printed_like(bar, 1.5):
            ticks.append(replace(tick, points=np.array([foot, foot + tallest * normal])))
    return ticks


def _as_tall(one: Line, other: Line) -> bool:
    return abs(one.length - other.length) < 2 + 0.08 * one.length


def _teeth(contrast: Array, bar: Line, ticks: list[Line], at_ends: list[Line]) -> list[Line]:
    """Evenly spaced ticks of one height, also those that the writing hides."""
    groups = ([other for other in ticks if _as_tall(tick, other)] for tick in ticks)
    alike = max(groups, key=lambda group: (len(group), -group[0].length), default=[])
    if len(alike) < 2:
        return []
    tooth, (left, right) = alike[0], bar.points[[0, -1], 0]
    posts = np.unique([tick.points[0, 0] for tick in alike + at_ends])
    gaps = np.diff(posts)

    def tooth_at(x: float) -> Line:
        foot = np.array([x, np.interp(x, *bar.points.T)])
        return replace(tooth, points=np.linspace(foot, foot + tooth.span, round(tooth.length)))

    def stands(line: Line) -> bool:
        return is_unbroken(contrast, replace(line, points=line.points[:-2]))

    for pitch in gaps.min() / np.arange(8, 0, -1):
        steps = gaps / pitch
        if pitch < max(5 * bar.width, 0.4 * tooth.length) or steps.sum() < 1.5 or max(abs(steps - steps.round())) > 0.2:
            continue
        # Tall ticks could be a run of 1s on a line, unless they fill it.
        if tooth.length > 0.8 * pitch and max(posts[0] - left, right - posts[-1]) > (0.3 + len(posts) // 6) * pitch:
            continue
        places = np.interp(np.arange(steps.round().sum() + 1), np.cumsum([0, *steps.round()]), posts)
        teeth = [tooth_at(x) for x in places]
        if all(map(stands, teeth)):
            beyond = [*np.arange(posts[0] - pitch, left - 2, -pitch), *np.arange(posts[-1] + pitch, right + 2, pitch)]
            return teeth + [line for line in map(tooth_at, beyond) if stands(line)]
    return []
