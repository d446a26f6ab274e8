"""The grid of a table that has rules down it, and perhaps across. Lengths are in digit heights."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..planes import Array
from .bands import column_spans, row_borders, row_middles
from .grid import Grid, Wall
from .pieces import Pieces
from .rules import Network
from .straightening import neighbours, straightening_of

_ONE_WALL = 0.75  # Rules this near each other are one wall: its pieces, or a double line.
_LONG = 0.4  # A wall is at least this share as long as the longest.
# A band with no number and less than this share of the usual width is a gutter, or where the rules overshoot.
_SLIVER, _WIDEST_GUTTER = 0.5, 1.7
_CROSSING = 0.45  # Writing that reaches this far to both sides of a rule crosses it.
_SHALLOWEST = 2.0


def ruled_grid(network: Network, pieces: Pieces, height: float) -> Grid | None:
    """None for a box, a comb or a frame."""
    numbers, depth = pieces.centres[pieces.is_number], np.ptp(np.concatenate(network.down)[:, 1])
    if depth < _SHALLOWEST * height or len(network.down) + len(network.across) < 2:
        return None
    level = neighbours(numbers, 0, height) if len(numbers) > 2 * len(network.across) else []
    straightening = straightening_of([*network.across, *level], network.down, height)
    pieces = pieces._replace(centres=straightening(pieces.centres))
    down = _walls([straightening(rule)[:, ::-1] for rule in network.down], height)
    across = _walls([straightening(rule) for rule in network.across], height, 0.5 * (down[-1].place - down[0].place))

    xs, ys = pieces.centres.T
    under = (down[0].place - height < xs) & (xs < down[-1].place + height)
    rows = _closed(across, _usual_span(down), ys[under & pieces.is_number], height)
    pieces = pieces.only(_in_band(ys, rows[0], rows[-1]))
    down = [wall for wall in down if not _is_crossed(wall, pieces, height)] or down[:1]
    span = _usual_span(across) if across else (down[0].place, down[-1].place)
    columns = _closed(down, span, pieces.centres[pieces.is_number, 0], height)
    if len(across) < 2:
        columns = _with_open_columns(columns, pieces, height)
    if min(len(columns), len(rows)) < 2 or (len(columns) < 3 and len(across) < 4):
        return None
    pieces = pieces.only(_in_band(pieces.centres[:, 0], columns[0], columns[-1]))
    rows = _with_unruled_rows(rows, pieces, height)
    columns = _with_unruled_columns(columns, pieces, len(rows) - 1, height)
    return Grid(straightening, rows, columns) if len(rows) > 2 else None


def _walls(rules: list[Array], height: float, shortest: float = 0.0) -> list[Wall]:
    """In order, from straightened rules whose first coordinate runs along them."""
    groups: list[list[Array]] = []
    places: list[float] = []
    for rule in sorted(rules, key=len, reverse=True):
        place = float(rule[:, 1].mean())
        nearest = min(range(len(places)), key=lambda index: abs(places[index] - place), default=None)
        if nearest is not None and abs(places[nearest] - place) < _ONE_WALL * height:
            groups[nearest].append(rule)
        else:
            groups.append([rule])
            places.append(place)
    lengths = [len(np.unique(np.concatenate(list(map(_covered, group, [height] * len(group)))))) for group in groups]
    least = max(_LONG * max(lengths, default=0), shortest / height)
    walls = []
    for place, group, length in zip(places, groups, lengths, strict=True):
        if length >= least:
            points = np.concatenate(group)
            _, step, counts = np.unique(points[:, 0] // (1.5 * height), return_inverse=True, return_counts=True)
            course = np.column_stack([np.bincount(step, values) / counts for values in points.T])
            course[[0, -1], 0] = points[:, 0].min(), points[:, 0].max()
            walls.append(Wall(place, course))
    return sorted(walls, key=lambda wall: wall.place)


def _covered(rule: Array, height: float) -> Array:
    return np.arange(round(rule[0, 0] / height), round(rule[-1, 0] / height) + 1)


def _usual_span(walls: Sequence[Wall]) -> tuple[float, float]:
    """Where most of them start and end."""
    starts, ends = np.sort([wall.course[[0, -1], 0] for wall in walls], axis=0).T
    return float(starts[(len(walls) - 1) // 3]), float(ends[-1 - (len(walls) - 1) // 3])


def _with_open_columns(walls: list[Wall], pieces: Pieces, height: float) -> list[Wall]:
    """Bare rules leave out the first and the last walls, and the faintest may have been missed."""
    xs, reach = pieces.centres[:, 0], max(3 * height, (walls[-1].place - walls[0].place) / len(walls))
    least = max(2, 0.3 * np.bincount(np.searchsorted([wall.place for wall in walls], xs), minlength=1).max())
    for side in (1, -1):
        outside = pieces.only(side * (xs - walls[-1].place) > 0)
        spans = column_spans(outside._replace(lengths=0.8 * outside.lengths), height)
        for near, far in (span[::side] for span in spans[::side]):
            is_column = (np.abs(xs - (near + far) / 2) < abs(far - near) / 2).sum() >= least
            if is_column and side * (near - walls[-1].place) < reach:
                walls = [*walls, Wall(far + side * height / 2)]
        walls = walls[::-1]
    return walls


def _is_crossed(wall: Wall, pieces: Pieces, height: float) -> bool:
    """By most of the writing near it, as a comb's wall or the margin line of the paper is."""
    past = pieces.lengths / 2 - np.abs(pieces.centres[:, 0] - wall.at(pieces.centres[:, 1]))
    crossing = int((past > _CROSSING * height).sum())
    return crossing > 1 and crossing > 0.6 * (past > -2 * height).sum()


def _closed(walls: Sequence[Wall], span: tuple[float, float], numbers: Array, height: float) -> list[Wall]:
    """With a border at an end of the span that has no wall, and without the second line of a double wall."""
    usual = float(np.percentile(np.diff([wall.place for wall in walls]), 70)) if len(walls) > 2 else 2 * height
    closed = [Wall(span[0])]
    for wall in [*walls, Wall(span[1])]:
        last = closed[-1]
        is_drawn = len(wall.course) and len(last.course)
        narrowest = min(_SLIVER * usual, _WIDEST_GUTTER * height) if is_drawn else max(_SLIVER * usual, height)
        if wall.place - last.place >= (height / 2 if _in_band(numbers, last, wall).any() else narrowest):
            closed.append(wall)
        elif not len(last.course):
            closed[-1] = wall
    return closed


def _in_band(places: Array, first: Wall, last: Wall) -> Array:
    inside: Array = (first.place <= places) & (places < last.place)
    return inside


def _with_unruled_rows(walls: list[Wall], pieces: Pieces, height: float) -> list[Wall]:
    """Two numbers over each other in one cell are a correction. In several cells, they are two rows."""
    rows = walls[:1]
    for upper, lower in pairwise(walls):
        inside = pieces.only(_in_band(pieces.centres[:, 1], upper, lower))
        if lower.place - upper.place > 2 * height and inside.is_number.sum() > 2:
            middles, counts = row_middles(inside, height)
            if (counts > max(1, counts.max() / 2)).sum() > 1 or (counts > 0).sum() > 2:
                rows += map(Wall, row_borders(middles))
        rows.append(lower)
    return rows


def _with_unruled_columns(walls: list[Wall], pieces: Pieces, rows: int, height: float) -> list[Wall]:
    """Only a column that is far wider than the others, or the only one, may be several."""
    widths, columns = np.diff([wall.place for wall in walls]), walls[:1]
    for (left, right), width in zip(pairwise(walls), widths, strict=True):
        if len(widths) < 3 or width > 1.7 * np.median(widths):
            numbers = pieces.only(pieces.is_number & _in_band(pieces.centres[:, 0], left, right))
            xs = numbers.centres[:, 0]
            spans = [
                span
                for span in column_spans(numbers, height)
                if ((span[0] < xs) & (xs < span[1])).sum() > max(1, rows / 3)
            ]
            columns += [Wall((one[1] + other[0]) / 2) for one, other in pairwise(spans)]
        columns.append(right)
    return columns
