"""Erase the lines of ruled and squared paper: thin, straight, and running from border to border."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..planes import Array, bounds, disc, rim, side_of
from .frames import erase_frames

_SAMPLES = 64  # Along each line.
_MOST_CANDIDATES = 400


@dataclass(frozen=True)
class _Rule:
    start: tuple[int, int]
    end: tuple[int, int]
    width: int
    level: float
    reaches_borders: bool

    @property
    def angle(self) -> float:
        """Degrees from the horizontal, 0 to 180."""
        return math.degrees(math.atan2(self.end[1] - self.start[1], self.end[0] - self.start[0])) % 180

    @property
    def upright(self) -> bool:
        return 45 < self.angle < 135

    def is_aligned_with(self, other: "_Rule", period: int) -> bool:
        """Parallel for a period of 180 degrees; parallel or square for 90."""
        return abs((self.angle - other.angle + period / 2) % period - period / 2) < 6


def erase_print(contrast: Array, faintest: float) -> Array:
    """Erase ruling and a form's frames. `faintest` is the lowest contrast that is not noise."""
    rules = _find_rules(contrast, faintest)
    if sum(rule.reaches_borders and not rule.upright for rule in rules) >= 3:
        return erase_frames(_erase_rules(contrast, rules), faintest)
    # The long sides of a tightly cropped form would pass for ruling, and leave its walls standing.
    unframed = erase_frames(contrast, faintest)
    return _erase_rules(unframed, rules if unframed is contrast else _find_rules(unframed, faintest))


def _erase_rules(contrast: Array, rules: list[_Rule]) -> Array:
    if rules and _are_ones(rules, contrast):
        rules = [rule for rule in rules if rule.level < 0.55 * contrast.max()]
    ruling = [rule for rule in rules if sum(_are_alike(rule, other) for other in rules) >= 3]
    contrast = _erase(contrast, ruling)
    # A line with no others like it is a margin, an underline, or a long stroke in a tight crop.
    lone = [rule for rule in rules if rule not in ruling and rule.reaches_borders]
    erased = _erase(contrast, lone)
    return contrast if lone and _were_strokes(lone, erased, on_ruled_paper=bool(ruling)) else erased


def _are_ones(rules: list[_Rule], contrast: Array) -> bool:
    """In a tightly cropped number each 1 runs from border to border, as do the walls of tightly cropped boxes."""
    height, width = contrast.shape
    if width <= height or not all(rule.upright for rule in rules):
        return False
    rest = _erase(contrast, rules) > 0.3 * contrast.max()
    if rest.sum() > height:
        return bool(rest.any(axis=1).mean() > 0.88)
    cells = np.diff([0, *sorted(rule.start[0] for rule in rules), width])
    return bool(cells.min() < max(0.5 * height, 0.85 * cells.max()))


def _are_alike(one: _Rule, other: _Rule) -> bool:
    return one.is_aligned_with(other, 90) and 0.45 < one.level / other.level < 2.2


def _erase(contrast: Array, rules: list[_Rule]) -> Array:
    if not rules:
        return contrast
    # Upright and level lines are drawn apart and added, as the paper is darkened twice where they cross.
    drawn = np.zeros((2, *contrast.shape), np.float32)
    for rule in sorted(rules, key=lambda rule: rule.level):
        cv2.line(drawn[int(rule.upright)], rule.start, rule.end, (1.3 * rule.level,), rule.width + 2)
    lines = drawn.sum(axis=0)
    erased = np.maximum(contrast - np.maximum(lines, 0.5 * cv2.dilate(lines, np.ones((3, 3), np.uint8))), 0)
    # A stroke that crosses a line has ink on both sides of it, so closing the gap restores the stroke alone.
    reach = max(rule.width for rule in rules) // 2 + 3
    mended: Array = np.minimum(contrast, cv2.morphologyEx(erased, cv2.MORPH_CLOSE, disc(reach)))
    # Where there is ink well above the line's own level, it keeps its full strength.
    return np.where(mended > 0.5 * lines, contrast, mended)


def _were_strokes(lone: list[_Rule], erased: Array, on_ruled_paper: bool) -> bool:
    level = max(rule.level for rule in lone)
    if erased.max() > 1.7 * level:
        return False
    if not all(rule.is_aligned_with(lone[0], 90) for rule in lone):
        return True
    rest = erased > level / 2
    if rest.sum() < max(erased.shape) * lone[0].width / 8:
        return len(lone) == 1 and lone[0].upright and not on_ruled_paper  # A bare 1.
    _, _, width, height = bounds(rest)
    return bool(height > 0.8 * erased.shape[0] or width > 0.9 * erased.shape[1])


def _find_rules(contrast: Array, faintest: float) -> list[_Rule]:
    inset = max(1, min(contrast.shape) // 16)
    if min(contrast.shape) < 32 or (rim(contrast[inset:-inset, inset:-inset]) > faintest).sum() < 2:
        return []
    # Only the crests of the strokes vote, which is quick and gives each line one sharp peak.
    crests = (contrast > faintest) & (
        (contrast >= cv2.dilate(contrast, np.ones((5, 1), np.uint8)))
        | (contrast >= cv2.dilate(contrast, np.ones((1, 5), np.uint8)))
    )
    found = cv2.HoughLines(crests.view(np.uint8), 1.5, np.pi / 360, round(0.3 * min(contrast.shape)))
    if found is None or not len(found):
        return []
    distance, angle = found.reshape(-1, 2)[:_MOST_CANDIDATES].T
    normal = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    points = _chords(distance, normal, contrast.shape)

    widest = max(3, round(0.025 * side_of(contrast.shape)))
    offsets = np.arange(-widest, widest + 1, dtype=np.float32)
    across = (points[:, None] + offsets[None, :, None, None] * normal[:, None, None]).reshape(-1, _SAMPLES, 2)
    strips = cv2.remap(contrast, across, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    strips = strips.reshape(len(points), len(offsets), _SAMPLES)
    crest = strips[:, widest - 2 : widest + 3].max(axis=1)
    along = np.sort(crest, axis=1)
    weakest, usual, strong = (along[:, round(share * _SAMPLES)] for share in (0.14, 0.35, 0.55))
    widths = (np.sort(strips, axis=2)[:, :, _SAMPLES // 2] > 0.3 * usual[:, None]).sum(axis=1)
    unbroken = weakest > np.maximum(0.7 * faintest, 0.35 * strong)

    rules: list[_Rule] = []
    taken = np.zeros(contrast.shape, np.uint8)
    for index in np.flatnonzero(unbroken & (widths <= 1.5 * widest)):
        x, y = points[index].round().astype(int).T
        if taken[y, x].mean() < 0.75:
            width = max(1, int(widths[index]))
            start, end = (int(x[0]), int(y[0])), (int(x[-1]), int(y[-1]))
            reaches_borders = crest[index, [1, -2]].min() > 0.3 * usual[index]
            rules.append(_Rule(start, end, width, float(strong[index]), bool(reaches_borders)))
            cv2.line(taken, start, end, (1,), width + 1)
    return rules


def _chords(distance: Array, normal: Array, shape: tuple[int, ...]) -> Array:
    """Evenly spaced (x, y) points on the part of each line that lies in the picture: [lines, samples, 2]."""
    last = np.array([shape[1] - 1, shape[0] - 1], np.float32)
    foot = distance[:, None] * normal
    direction = np.stack([-normal[:, 1], normal[:, 0]], axis=1)
    direction[np.abs(direction) < 1e-6] = 1e-6
    near, far = -foot / direction, (last - foot) / direction
    enter, leave = np.minimum(near, far).max(axis=1), np.maximum(near, far).min(axis=1)
    steps = enter[:, None] + (leave - enter)[:, None] * np.linspace(0, 1, _SAMPLES, dtype=np.float32)
    points: Array = (foot[:, None] + steps[:, :, None] * direction[:, None]).clip(0, last)
    return points
