"""Boxes and tables: two bars, and walls from one to the other."""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from ..planes import Array, runs
from .lines import MOST_UPRIGHTS, SHORTEST, Line, is_unbroken, measure_line, sweep


def find_boxes(contrast: Array, bars: list[Line]) -> list[Line]:
    """Pairs of bars that walls join, with those walls."""
    lines: list[Line] = []
    even = [bar for bar in bars if bar.evenness > 0.4]
    # A digit's own bar may lie between the two.
    for top, bottom in [*pairwise(even), *zip(even, even[2:], strict=False)]:
        height = float(bottom.points[:, 1].mean() - top.points[:, 1].mean())
        same_ends = np.abs(top.points[[0, -1], 0] - bottom.points[[0, -1], 0]).max() < 2 + 0.15 * height
        if height < max(SHORTEST, 7 * bottom.width) or not same_ends or not top.is_printed_like(bottom, 2):
            continue
        walls = _walls(contrast, bottom, height * bottom.span[0] / bottom.length)
        closed = [
            min(end[0], contrast.shape[1] - 1 - end[0]) < 3
            or any(np.hypot(*(wall.points[0] - end)) < 0.2 * height + 2 for wall in walls)
            for end in bottom.points[[0, -1]]
        ]
        if walls and all(closed) and (len(walls) > 2 or _has_corners(top, bottom, walls)):
            lines += [*_between(top, walls, -1), *_between(bottom, walls, 0), top, bottom, *walls]
    return lines


def _walls(contrast: Array, floor: Line, height: float) -> list[Line]:
    # A photo taken at an angle makes the walls lean.
    leans = (0, 0.03, -0.03, 0.06, -0.06, 0.1, -0.1)
    along = floor.span / floor.length
    margin = np.arange(1, round(0.15 * height) + 2)[:, None] * along  # Rounded corners put walls past the floor.
    wider = replace(
        floor, points=np.concatenate([floor.points[0] - margin[::-1], floor.points, floor.points[-1] + margin])
    )
    rises = -np.arange(round(0.12 * height), round(0.88 * height))
    # Each column's contrast over nearly all of its height.
    levels = np.stack([np.sort(sweep(contrast, wider, rises, lean), axis=0)[len(rises) // 12] for lean in leans])
    level = levels.max(axis=0)
    crests = (level > 0.45 * floor.level) & (level >= 0.93 * cv2.dilate(level[None], np.ones((1, 5), np.uint8))[0])
    walls = []
    for start, stop in runs(crests)[:MOST_UPRIGHTS]:
        lean = int(np.argmax(levels[:, start:stop].sum(axis=1)))
        foot = wider.points[start:stop].mean(axis=0)
        head = foot - height * (along[::-1] * (-1, 1) + leans[lean] * along)
        wall = measure_line(contrast, foot, head, round(2 * floor.width) + 2)
        if wall and wall.evenness > 0.2 and wall.is_printed_like(floor, 2.5):
            at_end = np.abs(foot[0] - floor.points[[0, -1], 0]).min() < 0.2 * height
            if at_end or is_unbroken(contrast, wall):
                walls.append(wall)
    if not walls:
        return []
    first, last = (min(walls, key=lambda wall: abs(wall.points[0, 0] - x)) for x in floor.points[[0, -1], 0])
    return _without_ones(walls[walls.index(first) : walls.index(last) + 1], height)


def _without_ones(walls: list[Line], height: float) -> list[Line]:
    """A tall 1 can pass for a wall, but it stands inside a cell."""
    gaps = np.diff([wall.points[0, 0] for wall in walls])
    cell = float(np.quantile(gaps, 0.75, method="higher")) if len(gaps) > 2 else min(1.3 * height, float(gaps.sum()))
    inside = [0.22 * cell < min(pair) and sum(pair) < 1.15 * cell for pair in pairwise(gaps.tolist())]
    return [wall for wall, is_one in zip(walls, [False, *inside, False], strict=False) if not is_one]


def _has_corners(top: Line, bottom: Line, walls: list[Line]) -> bool:
    """A lone box is told from a squarish 0 by sides that are thin, and straight nearly to their ends."""
    sides = [top, bottom, *walls]
    thin = max(side.width for side in sides) < 0.14 * min(side.length for side in sides)
    return thin and float(np.mean([side.evenness for side in sides])) > 0.55


def _between(bar: Line, walls: list[Line], end: int) -> list[Line]:
    """What a bar lacks to reach its outermost walls."""
    joins = zip(bar.points[[0, -1]], (walls[0].points[end], walls[-1].points[end]), (-1, 1), strict=True)
    return [replace(bar, points=np.stack([tip, post])) for tip, post, side in joins if (post - tip)[0] * side > 2]
