"""Look at a picture twice: once for the size of its writing and how it lies, and once to read by."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import numpy as np

from .crops import Line
from .decode import Decoded
from .line_maps import FAINTEST, Detection, lines_in, slant_of
from .notices import PictureError
from .planes import Array, Box, window
from .settings import CELL, LINE_MAPS, MAX_NUMBERS, MOST_ENLARGED, TILE
from .tiles import Finder, detail_of, look_at
from .views import Patch, Views, turning

# The look for size is a glance of one tile and, where that would miss small writing, a finer view beside it.
_LOWEST_STRIP, _LONGEST_STRIP = 32, 14 * TILE  # A strip is glanced at this high, in several tiles.
_FINE_SIDE = 7 * TILE  # Shows digits of 0.4% of the longer side.
_FINE_SCALES = 0.22, 0.45  # But it always shows digits of 16 pixels, and never looks for any under 8.
_FINEST_SIDE = 14 * TILE
_CLOSE_UP, _CLEAR = 0.2, 0.8  # A share of the picture's size, and a chance of being writing.
_BESIDE_A_CLOSE_UP = 3  # There, the finer view is this many times the glance. Anything smaller is dust.
_NUMBER_BESIDE = 0.3  # And it counts only what has this chance of being a number.
_OWN_MARGIN, _FAINTEST_MARK = 0.15, 0.3  # Of the close-up's height, and of the contrast of its own strokes.
_GLANCE_OVERLAP, _SIZING_OVERLAP, _READING_OVERLAP = 44, 12, 24  # Of tiles, in pixels.
_PRINT = LINE_MAPS.index("print")

# Heights of digits, in pixels of a look.
_READABLE = 13  # The glance is enough for these.
_READING_HEIGHT = 17
_READING_RANGE = 7, 48  # Outside of this, writing is for another part of the look.
_LOWEST_DIGIT = 7  # In the picture's own pixels. Below it, two specks look like a 4.

_BAND = 0.55, 2.3  # Writing of these multiples of the usual height is read at one scale with it.
_MOST_BANDS = 3
_MOST_PIXELS = 12_000_000  # Of the look to read by. They hold twice the numbers that a page may have.
_SURROUNDINGS = 3.0  # Digit heights around the writing that are looked at too.
_LEVEL = 0.1  # In radians. A page that slants less is read as it lies.
_LEAST_SAY = 0.2  # Less writing than this, such as a lone digit, is taken as it stands.
_MAIN_LOOK = 0.2  # Is added to the chances of the look that sees most of a full page, since its scale suits that.
_FAINTEST_RULE, _FAINTEST_TRACE = 0.25, 0.03
_SMALL_IN_A_TABLE = 0.08  # Of the picture's shorter side.
_SAME_WRITING = 0.35  # The share of the smaller box that two sightings of one thing have in common.

Extent = Literal["writing", "tables", "whole"]


@dataclass(frozen=True)
class Look:
    """One part of the page at one scale."""

    ink: Patch
    maps: Array
    detections: list[Detection]  # On the page.

    @property
    def cell(self) -> float:
        """The side of a cell of the maps, on the page."""
        return CELL * self.ink.across

    def on_page(self, cells: Array) -> Array:
        """From columns and rows of the maps, [N, 2]."""
        ink = self.ink
        return np.asarray((cells + 0.5) * (CELL * ink.across, CELL * ink.down) + (ink.left, ink.top))

    def traces(self, lines: Iterable[Detection]) -> tuple[Array, Array]:
        """The points of the page, away from these lines, that may be on another, and their chances."""
        chances = self.maps[0].copy()
        for each in lines:
            chances[window(self.ink.inward(each.line).scaled(1 / CELL, 1 / CELL, 0, 0).box(0.3))] = 0
        rows, columns = np.nonzero(chances > _FAINTEST_TRACE)
        return self.on_page(np.column_stack([columns, rows])), chances[rows, columns]


class Survey(NamedTuple):
    looks: list[Look]  # No writing is in two of them.
    views: Views
    presence: float  # The chance that the picture holds any writing.
    too_small: list[Detection]  # To read.
    unconfirmed: list[Detection]  # Only the look for size has seen these.

    @property
    def unread(self) -> float:
        """The chance that the picture holds writing too small to read."""
        return max((each.presence for each in self.too_small), default=0.0)

    @property
    def overlooked(self) -> float:
        """The chance of a number that only the look for size has seen."""
        return max((each.number**2 for each in self.unconfirmed), default=0.0)

    @property
    def main_look(self) -> Look:
        """The one that reads by the commonest size of writing."""
        return max(self.looks, key=lambda look: (len(look.detections), look.maps.size))


def survey(decoded: Decoded, finder: Finder, extent: Extent = "writing", near: Sequence[Box] | None = None) -> Survey:
    """The look to read by covers the writing, or with it the `tables` that it stands in, or the `whole` picture.

    Given `near`, it covers only the writing in these boxes of the picture.
    """
    whole, longer = (0, 0, *decoded.size), max(decoded.size)
    coarse = min(max(min(TILE / longer, MOST_ENLARGED), _LOWEST_STRIP / min(decoded.size)), _LONGEST_STRIP / longer)
    fine = min(max(_FINE_SIDE / longer, _FINE_SCALES[0]), _FINE_SCALES[1], _FINEST_SIDE / longer)
    views = Views(decoded, math.ceil(max(fine, coarse) * longer))
    sizing = [_look(views.patch(whole, coarse), finder, _GLANCE_OVERLAP)]
    close_ups = [each.line for each in sizing[0].detections if _is_close_up(each, decoded.size)]
    fine = min(fine, _BESIDE_A_CLOSE_UP * coarse) if close_ups else fine
    if all(each.presence < _CLEAR for each in sizing[0].detections) and sizing[0].maps[_PRINT].max() > 0.5:
        fine = max(fine, min(2 * coarse, MOST_ENLARGED))  # From afar, small neat handwriting is much like print.
    if fine > 1.4 * coarse and (part := _marked_beside(close_ups, views.patch(whole, fine))):
        finer = _keeping(_look(part, finder, _SIZING_OVERLAP), 0, _READABLE * fine / coarse)
        least = _NUMBER_BESIDE * bool(close_ups)
        sizing.append(replace(finer, detections=[each for each in finer.detections if each.number > least]))
    sizing = _distinct(sizing)
    seen = [each for look in sizing for each in look.detections]
    check_count(seen)
    angle = _page_angle(max(sizing, key=lambda look: sum(each.say for each in look.detections)), seen)

    large = [] if angle else [each for each in sizing[0].detections if each.line.height * coarse >= _READABLE]
    looks, too_small = [replace(sizing[0], detections=large)], []
    rest = [_turned_back(each, angle) for each in seen if each not in large and _is_within(each.line, near)]
    pixels_left = float(_MOST_PIXELS)
    for count, band in enumerate(_bands(rest)):
        box, height = around([each.line for each in band], _SURROUNDINGS), _usual_height(band)
        if not count and (extent == "whole" or (extent == "tables" and may_be_a_table(seen, decoded.size))):
            points = _ruled_around(box, angle, sizing[-1]) if extent == "tables" else _corners(whole)
            box = _grown(box, points @ turning(angle)[:2, :2], height)
        area = min(box[2] * box[3], 2 * math.prod(decoded.size))
        scale = min(_READING_HEIGHT / height, MOST_ENLARGED, math.sqrt(max(pixels_left, 0) / area))
        if count >= _MOST_BANDS or height * scale < _READING_RANGE[0]:
            too_small += band
            continue
        pixels_left -= area * scale**2
        patch = views.patch(box, scale, angle)
        # Writing of another size is mostly a few lines, which may lie all over the page.
        only = [patch.inward(each.line).box(_SURROUNDINGS / 2) for each in band] if count or near else None
        looks.append(_keeping(_look(patch, finder, _READING_OVERLAP, only), *_READING_RANGE))

    looks = _distinct(looks)
    found = [each for look in looks for each in look.detections]
    too_small += [each for each in found if each.line.height < _LOWEST_DIGIT]
    # What the second look did not confirm still leaves a doubt.
    faint = max((each.presence**2 / 2 for each in seen), default=float(sizing[0].maps[0].max()))
    presence = max([faint, *(each.presence for each in found + too_small)])
    unconfirmed = [each for each in rest if not _is_marked(each.line, looks[1:])]
    looks = [_keeping(look, _LOWEST_DIGIT / look.ink.down, math.inf) for look in looks]
    return Survey(looks, views, presence, too_small, unconfirmed)


def look_over(decoded: Decoded, finder: Finder, side: int) -> Look:
    """One look at the whole picture as it lies, whether or not anything is written on it."""
    scale = min(side / max(decoded.size), MOST_ENLARGED)
    return _look(Views(decoded, side).patch((0, 0, *decoded.size), scale), finder, _READING_OVERLAP)


def may_be_a_table(seen: Sequence[Detection], size: tuple[int, int]) -> bool:
    """Close-ups of one number, the commonest pictures, are spared the search for a grid."""
    numbers = [each.line.height for each in seen if each.number > 0.5]
    return len(numbers) > 1 or any(height < _SMALL_IN_A_TABLE * min(size) for height in numbers)


def _ruled_around(box: Box, angle: float, look: Look) -> Array:
    """The points, in the picture, of the rules that meet in a box of the page, and of all that those lead to."""
    ruled = (look.maps[_PRINT + 1 :].max(axis=0) > _FAINTEST_RULE).view(np.uint8)
    rows, columns = np.nonzero(ruled)
    points = look.on_page(np.column_stack([columns, rows]))
    networks = cv2.connectedComponents(cv2.dilate(ruled, np.ones((2, 2), np.uint8)))[1][rows, columns]
    in_box = (np.abs(points @ turning(angle)[:2, :2] - _corners(box).mean(axis=0)) < np.divide(box[2:], 2)).all(axis=1)
    meeting = look.maps[_PRINT + 1 :, rows, columns].min(axis=0) > _FAINTEST_RULE
    return np.asarray(points[np.isin(networks, networks[in_box & meeting])])


def _corners(box: Box) -> Array:
    return np.asarray(np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * box[2:] + box[:2])


def _grown(box: Box, points: Array, margin: float) -> Box:
    points = np.concatenate([_corners(box), points - margin, points + margin])
    (left, top), (width, height) = points.min(axis=0).astype(int).tolist(), np.ptp(points, axis=0).astype(int).tolist()
    return left, top, width, height


def _is_within(line: Line, boxes: Sequence[Box] | None) -> bool:
    return boxes is None or bool(_shared(np.array(line.box(0)), np.array(boxes)).any())


def _is_marked(line: Line, looks: Sequence[Look]) -> bool:
    cells = (look.ink.inward(line).scaled(1 / CELL, 1 / CELL, 0, 0).box(0.3) for look in looks)
    return any(look.maps[0][window(box)].max(initial=0) > FAINTEST for look, box in zip(looks, cells, strict=True))


def check_count(seen: Iterable[Detection]) -> None:
    if sum(each.number > 0.5 for each in seen) > MAX_NUMBERS:
        raise PictureError("too_many_numbers", f"holds more than {MAX_NUMBERS:,} numbers: cut it into parts")


def _is_close_up(seen: Detection, size: tuple[int, int]) -> bool:
    return seen.presence > _CLEAR and seen.line.height > _CLOSE_UP * math.sqrt(math.prod(size))


def _marked_beside(close_ups: Sequence[Line], patch: Patch) -> Patch | None:
    """The view, if it has other marks than these lines. Most close-ups have none, which saves a look."""
    if not close_ups:
        return patch
    detail, own = detail_of(patch.pixels), window(around([patch.inward(line) for line in close_ups], _OWN_MARGIN))
    marked = detail > _FAINTEST_MARK * detail[own].max(initial=0)
    marked[own] = False
    return patch if marked.any() else None


def _look(patch: Patch, finder: Finder, overlap: int, only: Sequence[Box] | None = None) -> Look:
    ink, maps = look_at(patch.pixels, finder, overlap, only)
    detections = [replace(each, line=patch.outward(each.line)) for each in lines_in(maps)]
    return Look(replace(patch, pixels=ink), maps, detections)


def _keeping(look: Look, lowest: float, highest: float) -> Look:
    """Only the writing of these heights, in the look's pixels."""
    kept = [each for each in look.detections if lowest <= each.line.height / look.ink.down <= highest]
    return replace(look, detections=kept)


def _distinct(looks: Sequence[Look]) -> list[Look]:
    """Where two looks see one thing, or one sees pieces of what the other sees whole, the surer keeps it."""
    if sum(bool(look.detections) for look in looks) < 2:
        return list(looks)
    boxes = [np.reshape([each.line.box(0) for each in look.detections], (-1, 4)) for look in looks]
    # A piece of a large digit is a convincing 1, so size counts too.
    ranks = [np.array([each.presence + 0.1 * math.log(each.line.height) for each in look.detections]) for look in looks]
    ranks[max(range(len(looks)), key=lambda index: len(looks[index].detections))] += _MAIN_LOOK * (
        max(map(len, ranks)) > 8
    )
    distinct = []
    for index, look in enumerate(looks):
        others = [np.concatenate(parts[:index] + parts[index + 1 :]) for parts in (boxes, ranks)]
        kept = [
            each
            for each, box, rank in zip(look.detections, boxes[index], ranks[index], strict=True)
            if not (_shared(box, others[0][others[1] > rank]) > _SAME_WRITING).any()
        ]
        distinct.append(replace(look, detections=kept))
    return distinct


def _shared(box: Array, others: Array) -> Array:
    sides = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shares: Array = sides.clip(0).prod(axis=1) / np.minimum(box[2:].prod(), others[:, 2:].prod(axis=1))
    return shares


def _page_angle(look: Look, seen: Sequence[Detection]) -> float:
    """How far the writing is turned clockwise, but for half turns, of which the line reader is the better judge."""
    say = sum(each.say for each in seen)
    if say < _LEAST_SAY:
        return 0.0
    is_sideways = sum(each.say * each.sideways for each in seen) > 0.5 * say
    if len(seen) == 1 and not is_sideways and abs(seen[0].line.angle) < _LEVEL:
        return 0.0
    slant = slant_of(look.maps)
    if is_sideways:
        return math.pi / 2 + slant * (abs(slant) > _LEVEL)
    return slant * (abs(slant) > _LEVEL * (1 if len(seen) > 1 else 3))  # A lone line is followed as it slants.


def _turned_back(detection: Detection, angle: float) -> Detection:
    """Roughly where a line of the picture lies on the upright page."""
    if not angle:
        return detection
    line = detection.line
    x, y, _ = (turning(-angle) @ (line.x, line.y, 1)).tolist()
    length = max(line.length, detection.extent * line.height)
    return replace(detection, line=replace(line, x=x, y=y, length=length, angle=0))


def _bands(seen: Sequence[Detection]) -> Iterator[list[Detection]]:
    """Writing of about one size, the commonest first."""
    while seen:
        middle = _usual_height(seen)
        near = [_BAND[0] < each.line.height / middle < _BAND[1] for each in seen]
        yield [each for each, belongs in zip(seen, near, strict=True) if belongs]
        seen = [each for each, belongs in zip(seen, near, strict=True) if not belongs]


def _usual_height(seen: Sequence[Detection]) -> float:
    """The median, in which numbers count most."""
    ordered = sorted(seen, key=lambda each: each.line.height)
    weights = np.cumsum([each.number + 0.2 * each.presence for each in ordered])
    return ordered[int(np.searchsorted(weights, weights[-1] / 2))].line.height


def around(lines: Sequence[Line], margin: float) -> Box:
    """The box that holds these lines, with `margin` digit heights around each."""
    boxes = np.array([line.box(margin) for line in lines])
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0).tolist(), (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist()
    return left, top, right - left, bottom - top
