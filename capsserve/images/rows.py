"""Put lines of writing into rows, and join the pieces of one number."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .crops import Line
from .line_maps import LIKELY, PRINTED, Detection

_Source = TypeVar("_Source")

_WORD_GAP = 0.5  # In digit heights. A word any further from a number is no part of it.
_OVERFLOW_GAP, _LONGEST_OVERFLOW = 0.4, 1.9
_SAME_ROW = 0.6  # Digit heights by which the middles of neighbours may differ,
_ROW_DRIFT = 0.015  # and as much more for each digit height between them.


def rows_of(lines: Sequence[Line]) -> list[list[int]]:
    """The indices of the lines in reading order, row by row. A row follows its lines where the page bends."""
    if len(lines) == 1:
        return [[0]]
    rows: list[list[int]] = []
    ends, middles, heights = np.zeros((3, len(lines)))  # Of the last line of each row.
    for index in sorted(range(len(lines)), key=lambda index: lines[index].x - lines[index].length / 2):
        line, known = lines[index], slice(len(rows))
        gaps, height = line.x - line.length / 2 - ends[known], np.maximum(heights[known], line.height)
        rise = math.tan(line.angle) * line.length / 2
        misfit = np.abs(line.y - rise - middles[known]) / (_SAME_ROW * height + _ROW_DRIFT * gaps.clip(0))
        misfit[(gaps < -0.5 * line.length) & (misfit > 0.5)] = math.inf  # One stands over the other.
        row = int(misfit.argmin()) if (misfit < 1).any() else len(rows)
        if row == len(rows):
            rows.append([])
        rows[row].append(index)
        ends[row], middles[row], heights[row] = line.x + line.length / 2, line.y + rise, line.height
    return sorted(rows, key=lambda row: sum(lines[index].y for index in row) / len(row))


def gap_between(one: Line, other: Line) -> float:
    """In digit heights, from the end of one line to the start of the next."""
    return (other.x - other.length / 2 - one.x - one.length / 2) / max(one.height, other.height)


def joined(detections: Sequence[Detection], continues: Callable[[Detection, Detection], bool]) -> list[Detection]:
    """Neighbours in a row become one line where the second `continues` the first."""
    return list(map(_as_one, _runs(detections, continues)))


def joined_in_field(
    pieces: Mapping[Detection, _Source], parted: Callable[[Detection, Detection], bool] | None = None
) -> dict[Detection, _Source]:
    """In one field, numbers in a row are one however far apart they are. Each keeps the value of its longest piece."""
    if len(pieces) < 2:
        return dict(pieces)
    runs = _runs(list(pieces), lambda *pair: _goes_on(*pair) and not (parted and parted(*pair)))
    return {_as_one(run): pieces[max(run, key=lambda each: each.line.length)] for run in runs}


def with_overflow(lines: Mapping[Detection, _Source]) -> tuple[dict[Detection, _Source], set[Detection]]:
    """The finder parts lines at a wall. A digit or two right behind it go back to their number; which those are."""
    runs = _runs(list(lines), _overflows)
    whole = {_as_one(run): lines[max(run, key=lambda each: each.line.length)] for run in runs}
    return whole, {line for line, run in zip(whole, runs, strict=True) if len(run) > 1}


def adjoins(one: Detection, other: Detection) -> bool:
    """Whether two written numbers stand as close as the digits of one."""
    first, second = sorted((one, other), key=lambda each: each.line.x)
    is_level = abs(one.line.y - other.line.y) < _SAME_ROW * one.line.height
    is_written = min(one.presence, other.presence) >= LIKELY and max(one.printed, other.printed) < PRINTED
    return is_level and is_written and alike(one, other) and gap_between(first.line, second.line) < _WORD_GAP


def alike(first: Detection, second: Detection) -> bool:
    heights = first.line.height, second.line.height
    return min(heights) > 0.5 * max(heights) and abs(first.printed - second.printed) < PRINTED


def part_of(whole: Detection, start: float, end: float) -> Detection:
    """Between these shares of its length."""
    line, shift = whole.line, ((start + end) / 2 - 0.5) * whole.line.length
    x, y = line.x + shift * math.cos(line.angle), line.y + shift * math.sin(line.angle)
    return replace(whole, line=replace(line, x=x, y=y, length=(end - start) * line.length))


def _overflows(first: Detection, second: Detection) -> bool:
    rest, main = sorted((first, second), key=lambda each: each.line.length)
    is_short = rest.line.length < min(_LONGEST_OVERFLOW * main.line.height, main.line.length / 1.2)
    is_written = main.number > 0.5 and rest.presence >= LIKELY and max(first.printed, second.printed) < PRINTED
    return is_written and is_short and alike(first, second) and gap_between(first.line, second.line) < _OVERFLOW_GAP


def _goes_on(first: Detection, second: Detection) -> bool:
    are_numbers = min(first.number, second.number) > 0.5
    return alike(first, second) and (are_numbers or gap_between(first.line, second.line) < _WORD_GAP)


def _runs(detections: Sequence[Detection], continues: Callable[[Detection, Detection], bool]) -> list[list[Detection]]:
    runs: list[list[Detection]] = []
    for row in rows_of([each.line for each in detections]):
        runs.append([detections[row[0]]])
        for piece in (detections[index] for index in row[1:]):
            if continues(runs[-1][-1], piece):
                runs[-1].append(piece)
            else:
                runs.append([piece])
    return runs


def _as_one(pieces: list[Detection]) -> Detection:
    if len(pieces) == 1:
        return pieces[0]
    xs, ys, lengths, heights, angles, _ = np.array([tuple(vars(each.line).values()) for each in pieces]).T
    weights = lengths * np.square([each.presence for each in pieces])
    weights /= weights.sum()
    height, across = float(weights @ heights), xs - weights @ xs
    own_spread = lengths**2 / 12
    slope = (
        weights @ (across * ys + own_spread * np.tan(angles)) / (weights @ (across**2 + own_spread) + 0.1 * height**2)
    )
    left, right, angle = float((xs - lengths / 2).min()), float((xs + lengths / 2).max()), math.atan(slope)
    x, best = (left + right) / 2, max(pieces, key=lambda each: each.presence + each.number)
    y = float(weights @ ys + slope * (x - weights @ xs))
    return replace(best, line=Line(x, y, (right - left) / math.cos(angle), height, angle, best.line.light))
