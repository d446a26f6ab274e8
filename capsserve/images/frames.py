"""Erase what a form prints around the writing: boxes, comb fields and underlines."""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import cv2
import numpy as np

from .lines import Line, erase_lines, measure_line
from .planes import Array, disc, runs, stroke_width

_SHORTEST = 14  # Pixels.
_STEEPEST = 0.27  # The slope of a page that is turned by 15 degrees.
_MOST_SHAPES = 160
_MOST_BARS = 12
_FEWEST_DOTS = 7


@dataclass(frozen=True)
class _Page:
    contrast: Array
    threshold: float  # The lowest contrast of print.

    def sweep(self, line: Line, offsets: Array, lean: float = 0.0) -> Array:
        """The contrast at these distances below each point of a level line: [offsets, points]."""
        along = line.span / line.length
        steps = offsets[:, None, None] * (along[::-1] * (-1, 1) + lean * along)
        across = (line.points + steps).astype(np.float32)
        return cv2.remap(self.contrast, across[..., 0], across[..., 1], cv2.INTER_LINEAR)

    def leaves_picture(self, point: Array) -> bool:
        return bool(min(point[0], self.contrast.shape[1] - 1 - point[0]) < 3)


def erase_frames(contrast: Array, faintest: float) -> Array:
    """`faintest` is the lowest contrast that is not noise."""
    threshold = max(faintest, 0.1 * float(contrast.max()))
    page = _Page(contrast, threshold)
    _, labels, stats, centres = cv2.connectedComponentsWithStats((contrast > threshold).view(np.uint8), connectivity=8)
    frames: list[Line] = []
    lone: list[Line] = []
    for label in (1 + np.argsort(-stats[1:, 2])[:_MOST_SHAPES]).tolist():
        left, top, width, height, _ = stats[label].tolist()
        if width >= _SHORTEST:
            bars = _find_bars(page, labels[top : top + height, left : left + width] == label, (left, top))
            boxes = _boxes(page, bars)
            frame = boxes + [line for bar in bars for line in _comb(page, bar, in_box=bar in boxes)]
            frames += frame
            lone += [bar for bar in bars if bar not in frame and bar.evenness > (0.7 if frame else 0.4)]
    lines = frames + _underlines(contrast, frames, lone, threshold)
    if dots := _dotted_line(stats, centres):
        dotted = np.isin(labels, dots)
        contrast = contrast * ((cv2.dilate(dotted.view(np.uint8), disc(2)) == 0) | ((labels > 0) & ~dotted))
    return _erased(contrast, lines, faintest) if lines else contrast


def _find_bars(page: _Page, shape: Array, origin: tuple[int, int]) -> list[Line]:
    """The straight, level lines that run through most of a connected shape."""
    rows, columns = np.nonzero(shape)
    width = shape.shape[1]
    stride = len(rows) // 1500 + 1
    slope = _best_slope(columns[::stride], rows[::stride])
    lift = max(0.0, slope * width)
    levelled = np.zeros((int(shape.shape[0] + abs(slope) * width) + 2, width), np.uint8)
    levelled[np.rint(rows - slope * columns + lift).astype(int), columns] = 1
    slack = 1 + width // 300
    loose = cv2.dilate(levelled, np.ones((2 * slack + 1, 1), np.uint8))

    bars = []
    for first, last in runs(loose.mean(axis=1) > 0.55)[:_MOST_BARS]:
        cover = levelled[first:last].sum(axis=1)
        middle = first + float(np.flatnonzero(cover >= 0.95 * cover.max()).mean())
        for start, stop in runs(loose[round(middle)] > 0):
            if stop - start >= _SHORTEST:
                ends = np.array([(x, middle - lift + slope * x) for x in (start, stop - 1)]) + origin
                bar = measure_line(page.contrast, ends[0], ends[1], min(last - first, 12) + slack + 1)
                if bar and bar.evenness > 0.2 and bar.width < 0.15 * bar.length:
                    bars.append(bar)
    return bars


def _best_slope(x: Array, y: Array) -> float:
    """The slope along which the points line up best, searched coarsely and then finely."""
    best, reach, extent = 0.0, _STEEPEST, float(np.ptp(x)) + 1
    while reach * extent > 1:
        slopes = best + np.linspace(-reach, reach, 13)
        heights = (y - slopes[:, None] * x) / max(1.0, reach * extent / 12)
        bins = (heights - heights.min()).astype(int)
        size = int(bins.max()) + 1
        counts = np.bincount((bins + size * np.arange(13)[:, None]).ravel(), minlength=13 * size).reshape(13, size)
        sharpness = (counts.astype(float) ** 3).sum(axis=1) * (1 - 0.01 * np.abs(slopes))
        best, reach = float(slopes[np.argmax(sharpness)]), reach / 4
    return best


def _boxes(page: _Page, bars: list[Line]) -> list[Line]:
    """Pairs of bars that walls join, with those walls."""
    lines: list[Line] = []
    for top, bottom in combinations([bar for bar in bars if bar.evenness > 0.4], 2):
        height = float(bottom.points[:, 1].mean() - top.points[:, 1].mean())
        same_ends = np.abs(top.points[[0, -1], 0] - bottom.points[[0, -1], 0]).max() < 2 + 0.15 * height
        if height < max(_SHORTEST, 7 * bottom.width) or not same_ends or not top.is_printed_like(bottom, 2):
            continue
        walls = _walls(page, bottom, height * bottom.span[0] / bottom.length)
        closed = [
            page.leaves_picture(end) or any(np.hypot(*(wall.points[0] - end)) < 0.2 * height + 2 for wall in walls)
            for end in bottom.points[[0, -1]]
        ]
        if walls and all(closed) and (len(walls) > 2 or _has_corners(top, bottom, walls)):
            lines += [*_between(top, walls, -1), *_between(bottom, walls, 0), top, bottom, *walls]
    return lines


def _walls(page: _Page, floor: Line, height: float) -> list[Line]:
    # A photo taken at an angle makes the walls lean.
    leans = (0, 0.03, -0.03, 0.06, -0.06, 0.1, -0.1)
    along = floor.span / floor.length
    margin = np.arange(1, round(0.15 * height) + 2)[:, None] * along  # Rounded corners put walls past the floor.
    wider = replace(
        floor, points=np.concatenate([floor.points[0] - margin[::-1], floor.points, floor.points[-1] + margin])
    )
    rises = -np.arange(round(0.12 * height), round(0.88 * height))
    # Each column's contrast over nearly all of its height.
    levels = np.stack([np.sort(page.sweep(wider, rises, lean), axis=0)[len(rises) // 12] for lean in leans])
    level = levels.max(axis=0)
    crests = (level > 0.45 * floor.level) & (level >= 0.93 * cv2.dilate(level[None], np.ones((1, 5), np.uint8))[0])
    walls = []
    for start, stop in runs(crests):
        lean = int(np.argmax(levels[:, start:stop].sum(axis=1)))
        foot = wider.points[start:stop].mean(axis=0)
        head = foot - height * (along[::-1] * (-1, 1) + leans[lean] * along)
        wall = measure_line(page.contrast, foot, head, round(2 * floor.width) + 2)
        if wall and wall.evenness > 0.2 and wall.is_printed_like(floor, 2.5):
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


def _comb(page: _Page, bar: Line, in_box: bool) -> list[Line]:
    """A bar with ticks at its ends or at even steps along it, and those ticks; nothing for any other bar."""
    if bar.evenness <= 0.3 or (in_box and bar.length < 2 * _SHORTEST + 16 * bar.width):
        return []
    lines: list[Line] = []
    for side in (-1, 1):
        ticks = _ticks(page, bar, side)
        at_ends = [tick for tick in ticks if np.abs(tick.points[0, 0] - bar.points[[0, -1], 0]).min() < 2 + bar.width]
        paired = not in_box and len(at_ends) == 2 and _as_tall(*at_ends)
        if teeth := _teeth(bar, ticks):
            lines += [bar, *teeth, *at_ends]
        if paired and (lid := _lid(page, bar, *at_ends)):
            lines += [bar, lid, *at_ends]
        elif paired and side < 0 and max(at_ends[0].length / 1.6, 10 * bar.width) < bar.length:
            lines += [bar, *at_ends]
    return lines


def _lid(page: _Page, bar: Line, first: Line, last: Line) -> Line | None:
    """The fourth side of a box, which writing may hide too well for it to be found by itself."""
    heads = [tick.points[-1] - tick.span / tick.length * (bar.width / 2 + 1) for tick in (first, last)]
    lid = replace(bar, points=np.linspace(heads[0], heads[1], len(bar.points)))
    roomy = min(first.length, bar.length) > 8 * bar.width and bar.evenness > 0.5
    return lid if roomy and (page.sweep(lid, np.arange(-1, 2)).max(axis=0) > page.threshold).mean() > 0.95 else None


def _ticks(page: _Page, bar: Line, side: int) -> list[Line]:
    """Lines printed as the bar is that stand square on it: above it for a side of -1, below it for 1."""
    clear = bar.width / 2 + 1
    inked = page.sweep(bar, side * np.arange(min(round(1.6 * bar.length), page.contrast.shape[0])))
    heights = np.cumprod(inked > page.threshold, axis=0).sum(axis=0)
    normal = side * bar.span[::-1] * (-1, 1) / bar.length
    ticks = []
    for start, stop in runs(heights > clear + max(3.0, bar.width)):
        tallest = heights[start:stop].max()
        foot = bar.points[start:stop][heights[start:stop] >= 0.8 * tallest].mean(axis=0)
        tick = measure_line(page.contrast, foot + clear * normal, foot + (tallest - 2) * normal, round(bar.width) + 3)
        square = tick and abs(tick.span @ bar.span) / bar.length < 1 + 0.04 * tick.length
        if tick and square and tick.evenness > 0.5 and tick.is_printed_like(bar, 1.5):
            ticks.append(replace(tick, points=np.array([foot, foot + tallest * normal])))
    return ticks


def _as_tall(one: Line, other: Line) -> bool:
    return abs(one.length - other.length) < 2 + 0.08 * one.length


def _teeth(bar: Line, ticks: list[Line]) -> list[Line]:
    """Evenly spaced ticks of one height, also those that the writing hides."""
    alike = max(([other for other in ticks if _as_tall(tick, other)] for tick in ticks), key=len, default=[])
    if len(alike) < 2:
        return []
    xs = np.array([tick.points[0, 0] for tick in alike])
    left, right = bar.points[[0, -1], 0]
    rise = alike[0].span
    inked_ends = [tick.points[0, 0] for tick in ticks if min(tick.points[0, 0] - left, right - tick.points[0, 0]) < 4]
    posts = np.unique(np.concatenate([xs, inked_ends]))
    pitch = float(np.diff(posts).min())
    steps = np.diff(posts) / pitch
    if len(posts) < 3 or pitch < 4 * bar.width or np.abs(steps - steps.round()).max() > 0.2:
        return []
    # Tall ticks could be a run of 1s on a line, unless they fill it.
    if alike[0].length > 0.8 * pitch and max(posts[0] - left, right - posts[-1]) > (0.3 + len(posts) // 6) * pitch:
        return []
    places = np.concatenate(
        [np.linspace(*pair, round(step) + 1) for pair, step in zip(pairwise(posts), steps, strict=True)]
    )
    pitch = (posts[-1] - posts[0]) / steps.round().sum()
    before, after = np.arange(posts[0], left - 2, -pitch), np.arange(posts[-1], right + 2, pitch)
    feet = [(x, np.interp(x, *bar.points.T)) for x in np.unique(np.concatenate([before, places, after]))]
    return [replace(alike[0], points=np.array([foot, foot + rise])) for foot in feet]


def _underlines(contrast: Array, frames: list[Line], lone: list[Line], threshold: float) -> list[Line]:
    """The bars that are not strokes of a digit: they are too long for it, or lie under it and reach past it."""
    if not lone:
        return []
    rest = _erased(contrast, frames + lone, threshold)
    gap = np.ones((2 * round(max(bar.width for bar in lone)) + 5, 1), np.uint8)
    rejoined = cv2.morphologyEx((rest > threshold).view(np.uint8), cv2.MORPH_CLOSE, gap, borderValue=(0,))
    marks = cv2.connectedComponentsWithStats(rejoined, connectivity=8)[2][1:]
    left, top, width, height = marks[marks[:, 3] > 0.4 * marks[:, 3].max(initial=0), :4].T
    if not len(height):
        return lone
    level = float(np.quantile(rest[rest > threshold], 0.85))
    pen = replace(lone[0], width=stroke_width((rest / level).clip(0, 1)), level=level)

    def is_underline(bar: Line) -> bool:
        start, stop = bar.points[[0, -1], 0]
        below = np.interp(left + width / 2, *bar.points.T) - top
        over = (left < stop) & (left + width > start) & (below > -0.5 * height) & (below < 1.7 * height)
        if not over.any():
            return bool(bar.length > 1.4 * height.max())
        size = height[over].max()
        overhang = min(left[over].min() - start, stop - (left + width)[over].max()) / size
        length = bar.length / size
        if length > (1.3 if over.sum() > 1 else 2.4):
            return True
        if (below[over] < 0.8 * height[over]).any():
            return bool(length > 1.7)
        if (below[over] > height[over] + bar.width + 2).all():
            return bool(length > 0.5 and overhang > -0.1)
        # One digit stands on it, so it may be the base of a 2, above all if the same pen could have drawn it.
        if bar.is_printed_like(pen, 1.35):
            return bool(length > 1.4 and overhang > 0.2)
        return bool(length > 1.7 or (length > 0.9 and overhang > 0.1))

    return [bar for bar in lone if is_underline(bar)]


def _dotted_line(stats: Array, centres: Array) -> list[int]:
    """The labels of small marks that follow each other at even steps along one line."""
    small = 1 + np.flatnonzero(stats[1:, 3] <= max(7, 0.2 * stats[1:, 3].max(initial=0)))
    if not _FEWEST_DOTS <= len(small) <= 2000:
        return []
    x, y = centres[small].T
    heights = y - _best_slope(x, y) * x
    on_line = np.abs(heights - np.median(heights)) < 2
    gaps = np.diff(np.sort(x[on_line]))
    even = np.abs(gaps - np.median(gaps)) < 1 + 0.15 * np.median(gaps) if len(gaps) else gaps
    return small[on_line].tolist() if even.sum() >= max(_FEWEST_DOTS - 2, 0.6 * len(gaps)) else []


def _erased(contrast: Array, lines: list[Line], faintest: float) -> Array:
    """Without the lines, and without what they leave behind: corners, ragged edges and the ripples of JPEG."""
    contrast = erase_lines(contrast, lines)
    threshold = max(faintest, 0.06 * max(line.level for line in lines))
    zone = np.zeros(contrast.shape, np.uint8)
    for line in lines:
        reach = line.width / 2 + 2.5 + (0.03 * line.length if line.upright else 0)
        cv2.polylines(zone, [line.points.round().astype(np.int32)], False, (1,), round(2 * reach))
    inked = contrast > threshold
    count, labels = cv2.connectedComponents(inked.view(np.uint8), connectivity=8)
    outside = np.bincount(labels[inked & (zone == 0)], minlength=count)
    written = outside > 0.15 * np.bincount(labels.ravel(), minlength=count)
    swept: Array = contrast * cv2.dilate(written[labels].view(np.uint8), disc(2))
    return swept
