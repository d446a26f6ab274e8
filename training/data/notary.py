"""Real pages and numbers, from the notaries' registers that the LECTAUREP project transcribed."""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Literal, NamedTuple

import cv2
import numpy as np

from capsserve.evaluation.datasets import DataError
from capsserve.images.crops import Line
from capsserve.images.decode import Decoded
from capsserve.images.planes import Array, Box, rescale, warp, window
from capsserve.images.settings import Limits

from .real_lines import LabelledLine, find_labelled_line
from .synthetic import paper
from .tile_targets import QUARTER_TURNS, Mark, Tile, quarter_turned

Part = Literal["train", "validation", "test"]

_PARTS: tuple[Part, ...] = (
    "test",
    "validation",
    "train",
    "train",
    "train",
    "train",
    "train",
)  # Pages take turns, by their number.
_USUAL_HEIGHT = 16.0  # Of digits, in pixels, for a page that has none.


class NotaryLine(NamedTuple):
    kind: str  # number, words, mixed or printed.
    box: Box  # It is loose.
    baseline: Array
    text: str


@dataclass(frozen=True)
class NotaryPage:
    crops: list[tuple[Path, str]]  # Its numbers, cut out at full size, with their texts.
    path: Path  # Only some pages are there whole, and have what follows.
    lines: list[NotaryLine]
    pixels: Array
    numbers: list[Line]

    @property
    def digit_height(self) -> float:
        return float(np.median([number.height for number in self.numbers] or _USUAL_HEIGHT))


def open_notary(data: Path, part: Part) -> list[NotaryPage]:
    folder, crops = data / "notary", defaultdict(list)
    try:
        listed = json.loads((folder / "pages/lines.json").read_bytes())
        for row in csv.DictReader((folder / "numbers/labels.csv").read_text("utf-8").splitlines()):
            crops[int(row["page"])].append((folder / "numbers" / row["file"], row["text"]))
    except FileNotFoundError as error:
        raise DataError(f"{error.filename} is missing: give --data its folder, or set data.notary=false") from None
    pages = []
    for number in sorted({*crops, *(int(Path(name).stem) for name in listed)}):
        if _PARTS[number % len(_PARTS)] != part:
            continue
        path = folder / f"pages/{number:03}.jpg"
        lines = [
            NotaryLine(each["kind"], tuple(each["box"]), np.reshape(each["baseline"], (-1, 2)), each.get("text", ""))
            for each in listed.get(path.name, ())
        ]
        pixels = np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if lines else [])
        numbers = [_tightened(pixels, line) for line in lines if line.kind == "number"]
        pages.append(NotaryPage(crops[number], path, lines, pixels, numbers))
    return pages


def notary_tile(page: NotaryPage, side: int, random: Random) -> Tile:
    """A piece of the page, mostly near a number."""
    rows, columns = page.pixels.shape
    height = math.exp(random.uniform(math.log(4), math.log(10)) if random.random() < 0.2 else random.gauss(2.7, 0.25))
    zoom, centre = height / page.digit_height, np.array([random.uniform(0, columns), random.uniform(0, rows)])
    if page.numbers and random.random() < 0.6:
        near = random.choice(page.numbers)
        centre = np.array([near.x, near.y]) + [random.uniform(-0.45, 0.45) * side / zoom for _ in "xy"]
    angle, reach = random.gauss(0, 0.02 if random.random() < 0.7 else 0.15), math.ceil(0.75 * side / zoom)
    left, top = (np.clip(centre, 0, (columns - 1, rows - 1)).astype(int) - reach).clip(0).tolist()
    part = rescale(page.pixels[top : top + 2 * reach, left : left + 2 * reach], zoom)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    to_part = np.column_stack([turn.T, (centre - (left, top)) * zoom - turn.T @ (side / 2, side / 2)])

    def placed(points: Array) -> Array:
        moved: Array = (points - centre) * zoom @ turn.T + side / 2
        return moved

    words, unmarked = np.zeros((2, side, side), np.uint8)
    for line in page.lines:
        x, y, width, depth = line.box
        if line.kind != "number" and x - reach < centre[0] < x + width + reach and abs(y - centre[1]) < reach + depth:
            # Only the line's middle is unmarked: the loops above and below it are no lines.
            middle = placed(line.baseline - (0, 0.2 * page.digit_height)).astype(np.int32)
            cv2.polylines(unmarked, [middle], False, (255,), max(8, round(1.3 * height)))
            if line.kind != "mixed":
                cv2.polylines(words, [middle], False, (255,), max(4, round(height)))
    marks = []
    for number in page.numbers:
        if max(abs(number.x - centre[0]), abs(number.y - centre[1])) < reach + number.length:
            x, y = placed(np.array([number.x, number.y])).tolist()
            marks.append(Mark(replace(number.scaled(zoom, zoom, 0, 0), x=x, y=y, angle=angle), True))
    reflectance = (warp(part, to_part, (side, side)) / np.float32(max(64, part.max()))) ** random.uniform(0.6, 1.8)
    pixels = paper.capture(reflectance * paper.light((side, side), random), 0.3, 0.6 * random.random(), random)
    tile = Tile(pixels, marks, words=words, unmarked=unmarked)
    return quarter_turned(tile, random.choices(range(4), QUARTER_TURNS)[0])


def notary_numbers(pages: Sequence[NotaryPage]) -> list[LabelledLine]:
    """Each as the finder finds it in its crop. Their labels often leave out a closing point."""
    lines = []
    for path, text in (crop for page in pages for crop in page.crops):
        if line := find_labelled_line(Decoded(path, Limits()), text.replace(" ", ""), with_signs="." in text[:-1]):
            lines.append(line if line.with_signs else replace(line, text=re.sub(r"\D", "", line.text)))
    return lines


def notary_words(page: NotaryPage, room: float, random: Random) -> LabelledLine:
    """A stretch of a line of words, in which there is no digit to read."""
    baseline = random.choice([line for line in page.lines if line.kind == "words"]).baseline
    height, (start, end) = page.digit_height * random.uniform(0.8, 1.3), np.sort(baseline[[0, -1], 0])
    length = min(end - start, room * height * random.uniform(0.6, 0.9))
    x = random.uniform(start + length / 2, end - length / 2)
    y = float(np.interp(x, *baseline.T)) - 0.2 * height
    return LabelledLine(page.pixels, Line(x, y, float(length), height), "", with_signs=False)


def _tightened(page: Array, line: NotaryLine) -> Line:
    """Where the ink of a number lies in its box, leaving out the rules that cross the box."""
    x, y, width, height = line.box
    reach, middle = 24, float(line.baseline[:, 1].mean())
    left, top = max(0, x - reach), max(0, y - reach)
    grey = page[top : y + height + reach, left : x + width + reach]
    dark = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((9, 9), np.uint8))
    for long, thick in (((45, 1), (1, 3)), ((1, 45), (3, 1))):
        rules = cv2.morphologyEx(cv2.dilate(dark, np.ones(thick, np.uint8)), cv2.MORPH_OPEN, np.ones(long, np.uint8))
        dark = cv2.subtract(dark, cv2.add(rules, rules // 2))
    first = max(y, round(middle) - 18)
    ink = dark[window((x - left, first - top, width, min(y + height, round(middle) + 16) - first))].astype(float)
    ink = np.maximum(ink - 0.3 * ink.max(initial=0), 0)
    if not ink.any():
        return Line(x + width / 2, middle, 0.6 * width, _USUAL_HEIGHT)
    (start, end), (upper, lower) = (
        np.interp([share, 1 - share], np.cumsum([0, *ink.sum(axis)]) / ink.sum(), np.arange(ink.shape[1 - axis] + 1))
        for axis, share in ((0, 0.015), (1, 0.04))
    )
    size = max(8.0, 1.12 * (lower - upper))
    return Line(max(0, x) + (start + end) / 2, max(0, first) + (upper + lower) / 2, end - start + 2, size)
