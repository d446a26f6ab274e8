"""Search a part of a form for its writing, and give each line to the field that it belongs to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .crops import Line
from .cutting import cut_out
from .decode import Decoded
from .found import FoundLine
from .line_maps import LIKELY, MAYBE_A_NUMBER, PRINTED, Detection, promise
from .looks import Look
from .overlays import survey_in_colour
from .planes import Array, Box
from .rows import adjoins, joined_in_field, part_of, with_overflow
from .tiles import Finder
from .views import turning

_HANGING = 0.15  # Of its height. Writing that crosses a rule hangs down more often than it reaches up.
_MINE = 0.3  # A field that holds less than this share of a line has no claim to it.
_CLEAR_LEAD = 0.2  # Of the field that holds most of a line, over the next one or over the paper between fields.
_FILLED = 0.45  # A line that covers this share of the width of two fields is two numbers.
_MOST_LINES = 3  # In one field: a number, and two that were struck out.


class FieldSearch(NamedTuple):
    lines: list[FoundLine]  # From the top.
    presence: float  # The chance that it holds any writing.
    missed: float  # The chance that it holds a number beside these lines.
    unread: float  # The chance that it holds writing too small to read.
    is_disputed: bool  # Whether a line may as well be its own as not.


def find_in_fields(decoded: Decoded, boxes: Sequence[Box], finder: Finder) -> tuple[list[FieldSearch], list[Box]]:
    """A search for each box, and the boxes of all the lines that there are."""
    sight = survey_in_colour(decoded, finder, "whole" if len(boxes) > 1 else "writing")
    look, edges = sight.main_look, np.cumsum(np.reshape(boxes, (-1, 2, 2)), axis=1)
    sighted, overflowing = with_overflow({each: own_look for own_look in sight.looks for each in own_look.detections})
    held: list[dict[Detection, Look]] = [{} for _ in boxes]
    seen, disputed = dict[Detection, Look](), set[int]()
    for line, own_look in sighted.items():
        extent = _extent(line.line, own_look)
        for part, owner, rivals in _claims(line, extent, edges):
            if part in overflowing and len(reached := _reached(extent, edges)) > 1:
                rivals = reached
            (seen if owner is None else held[owner])[part] = own_look
            disputed.update(rivals if part.number > 0.5 and part.printed < PRINTED else ())
    for index, own in enumerate(held):  # What goes on beside a field, where there is no other, is its own.
        for stray in [each for each in seen if any(line.number > 0.5 and adjoins(line, each) for line in own)]:
            own[stray] = seen.pop(stray)
            disputed.add(index)
    held = [joined_in_field(own) for own in held]
    seen |= {line: own_look for own in held for line, own_look in own.items()}
    wanted = [_to_be_read(list(own)) for own in held]
    found = cut_out(seen, [line for lines in wanted for line in lines], sight.views)

    points, chances = look.traces(sighted)
    traces = _strongest(points @ turning(look.ink.angle)[:2, :2].T, chances**2, edges)
    unread, overlooked = (
        _strongest(
            np.reshape([_extent(each.line, look).mean(axis=0) for each in lines], (-1, 2)), np.array(values), edges
        )
        for lines, values in (
            (sight.too_small, [each.presence * (each.printed < PRINTED) for each in sight.too_small]),
            (sight.unconfirmed, [each.number**2 for each in sight.unconfirmed]),
        )
    )
    searches = []
    for index, (own, lines) in enumerate(zip(held, wanted, strict=True)):
        others = [each for each in own if each not in lines and each.printed < PRINTED]
        faint = [traces[index], overlooked[index], *(each.presence**2 for each in others)]
        presence = max(each.presence for each in lines) if lines else max(faint)
        missed = max([overlooked[index], *(each.number for each in others)]) * bool(lines)
        searches.append(
            FieldSearch(
                [found[each] for each in lines], float(presence), float(missed), float(unread[index]), index in disputed
            )
        )
    extents = [
        _extent(line.line, own_look, 0.3).astype(int) for line, own_look in seen.items() if line.presence >= LIKELY
    ]
    return searches, [(*start.tolist(), *(end - start).tolist()) for start, end in extents]


def _extent(line: Line, look: Look, margin: float = 0.0) -> Array:
    """The top left and the bottom right of a line of the page, in the picture."""
    turn = turning(look.ink.angle)[:2, :2]
    reach = np.abs(turn) @ (line.length / 2 + margin * line.height, (0.5 + margin) * line.height)
    return np.asarray(turn @ (line.x, line.y) + [-reach, reach])


def _claims(line: Detection, extent: Array, edges: Array) -> Iterator[tuple[Detection, int | None, list[int]]]:
    """The parts of a line, each with its field, if it has one, and with the fields that leave that in doubt."""
    size = extent[1] - extent[0]
    extent = extent - (0, _HANGING * size[1])
    shared = (np.minimum(edges[:, 1], extent[1]) - np.maximum(edges[:, 0], extent[0])).clip(0)
    shares, is_level = (shared / size).prod(axis=1), shared[:, 1] > size[1] / 2
    filled = np.flatnonzero(is_level & (shared[:, 0] > _FILLED * (edges[:, 1, 0] - edges[:, 0, 0])))
    best = int(shares.argmax())
    if (len(filled) > 1 and shares[best] < 0.8) or (len(filled) and shares[best] < _MINE):
        for index in filled.tolist():
            start, end = ((edges[index, :, 0] - extent[0, 0]) / size[0]).clip(0, 1).tolist()
            yield part_of(line, start, end), index, []
        return
    if shares[best] < _MINE:
        yield line, None, []
        return
    # Regions may overlap on purpose, and each then holds all of it.
    owners = np.flatnonzero(shares > max(0.8, shares[best] - 0.05)).tolist() or [best]
    rivals = np.flatnonzero(shares > shares[best] - _CLEAR_LEAD).tolist()
    is_clear = shares[best] > 0.8 or (len(rivals) < 2 and shares[best] > (1 + _CLEAR_LEAD) / 2 - 0.15)
    yield from ((line, owner, [] if is_clear else rivals) for owner in owners)


def _reached(extent: Array, edges: Array) -> list[int]:
    """The fields that hold a digit at either end of a line."""
    reach = 0.3 * (extent[1, 1] - extent[0, 1])
    ends = np.array([(extent[0, 0] + reach, extent[:, 1].mean()), (extent[1, 0] - reach, extent[:, 1].mean())])
    inside = np.asarray(((edges[:, :1] < ends) & (ends < edges[:, 1:])).all(axis=2))
    return np.flatnonzero(inside.any(axis=1)).tolist()


def _to_be_read(lines: list[Detection]) -> list[Detection]:
    """Beside handwriting, a printed number is a part of the form."""
    likely = [each for each in lines if each.presence >= LIKELY]
    written = [each for each in likely if each.printed < PRINTED and each.number >= MAYBE_A_NUMBER]
    chosen = sorted(written or likely, key=promise, reverse=True)[: _MOST_LINES if written else 1]
    return sorted(chosen, key=lambda each: each.line.y)


def _strongest(points: Array, chances: Array, edges: Array) -> Array:
    """Of the points in each field."""
    return np.array([chances[((start < points) & (points < end)).all(axis=1)].max(initial=0) for start, end in edges])
