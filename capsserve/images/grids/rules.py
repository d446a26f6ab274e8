"""Trace the rules in the finder's maps, and gather those that belong together. Lengths are in digit heights."""

from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from ..looks import Look
from ..planes import Array
from ..settings import LINE_MAPS

_FAINTEST = 0.3
_SHORTEST = 1.3
_TOUCHING = 0.5  # Rules this near each other meet,
_BROKEN = 1.5  # and a rule goes on after a gap of this length.
_WIDEST_COLUMN, _SHORTEST_COLUMN = 25, 3.5
_SIDE_BY_SIDE = 0.6  # The share of their length that the rules of two columns have in common.
_HIGHEST_BOX = 4.5
_MOST_RULES = 4000  # Of each direction. Cloth under a sheet shows thousands, all short.


class Network(NamedTuple):
    """Each rule is a row of points on the page, [N, 2], from left to right or from top to bottom."""

    across: list[Array]
    down: list[Array]

    def is_a_box(self, height: float) -> bool:
        return bool(self.across) and max(np.ptp(rule[:, 1]) for rule in self.down) < _HIGHEST_BOX * height


def rules_in(look: Look, height: float) -> tuple[list[Array], list[Array]]:
    across, down = (look.maps[LINE_MAPS.index(name)] for name in ("rule_across", "rule_down"))
    shortest = _SHORTEST * height / look.cell
    return (
        [look.on_page(ridge) for ridge in _ridges(across, shortest)],
        [look.on_page(ridge[:, ::-1]) for ridge in _ridges(np.ascontiguousarray(down.T), shortest)],
    )


def networks_in(across: list[Array], down: list[Array], height: float) -> list[Network]:
    """Rules that meet, and bare rules that run down side by side; the smallest first. Each has some that run down."""
    if not down:
        return []
    groups: dict[int, Network] = defaultdict(lambda: Network([], []))
    for place, (rule, group) in enumerate(zip([*across, *down], _meeting(across, down, height), strict=True)):
        groups[group][place >= len(across)].append(rule)
    networks = _with_neighbours([network for network in groups.values() if network.down], height)
    return sorted(networks, key=lambda each: np.ptp(np.concatenate([*each.across, *each.down]), axis=0).prod())


def _ridges(chances: Array, shortest: float) -> list[Array]:
    """Those that run across, in cells."""
    padded = np.pad(chances, ((1, 1), (0, 0)))
    over, under = padded[:-2], padded[2:]
    crest = (chances > _FAINTEST) & (chances >= over) & (chances > under)
    _, numbered = cv2.connectedComponents(cv2.dilate(crest.view(np.uint8), np.ones((1, 3), np.uint8)))
    rows, columns = np.nonzero(crest)
    order = np.lexsort((columns, numbered[rows, columns]))
    crests = rows[order], columns[order]
    shift = (under[crests] - over[crests]) / (over[crests] + chances[crests] + under[crests])
    ridges = np.split(np.column_stack([crests[1], crests[0] + shift]), np.flatnonzero(np.diff(numbered[crests])) + 1)
    long = [ridge for ridge in ridges if len(ridge) > max(2, shortest)]
    return [np.vstack([ridge[:-1:3], ridge[-1:]]) for ridge in sorted(long, key=len, reverse=True)[:_MOST_RULES]]


def _meeting(across: list[Array], down: list[Array], height: float) -> list[int]:
    """A number for each rule, which those that meet share."""
    rules, step = [*across, *down], _TOUCHING * height
    origin = np.concatenate(rules).min(axis=0)
    drawn = [((rule - origin) / step).astype(np.int32) for rule in rules]
    planes = np.zeros((2, *(np.concatenate(drawn).max(axis=0)[::-1] + 1)), np.uint8)
    bridge = round(_BROKEN / _TOUCHING)
    for plane, own, shape in zip(planes, (drawn[: len(across)], drawn[len(across) :]), (1, -1), strict=True):
        cv2.polylines(plane, own, False, (1,))
        cv2.dilate(plane, np.ones((1, bridge)[::shape], np.uint8), plane)
    _, numbered = cv2.connectedComponents(planes.max(axis=0))
    return [int(numbered[points[0, 1], points[0, 0]]) for points in drawn]


def _with_neighbours(networks: list[Network], height: float) -> list[Network]:
    """A table that is ruled in columns only has no rule that joins them. Stacked boxes of one width make one too."""
    spans = [np.concatenate([*each.down, *each.across]) for each in networks]
    (left, top), (right, bottom) = (np.array([end(span, axis=0) for span in spans]).T for end in (np.min, np.max))
    widths, depths = right - left, bottom - top
    is_bare = np.array([sum(np.ptp(rule[:, 0]) > 4 * height for rule in each.across) < 1 for each in networks])
    is_long = depths > _SHORTEST_COLUMN * height
    group = np.arange(len(networks))
    for one in np.flatnonzero(is_long | ~is_bare).tolist():
        shared_depth = np.minimum(bottom, bottom[one]) - np.maximum(top, top[one])
        shared_width = np.minimum(right, right[one]) - np.maximum(left, left[one])
        if is_bare[one]:
            joins = is_long & (shared_depth > _SIDE_BY_SIDE * np.maximum(depths, depths[one]))
            joins &= (shared_width > -_WIDEST_COLUMN * height) & (is_bare | (shared_width > -2 * height))
        else:
            joins = (shared_width > 0.93 * np.maximum(widths, widths[one])) & (np.abs(shared_depth) < height)
        group[np.isin(group, group[joins])] = group[one]
    return [
        Network(*([rule for one in np.flatnonzero(group == each) for rule in networks[one][way]] for way in (0, 1)))
        for each in np.unique(group)
    ]
