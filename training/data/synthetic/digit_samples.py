"""Pictures for a reader of single digits: scenes and collected scans, cut as a finder that errs a little would."""

import math
from dataclasses import replace
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from capsserve.images.crops import Line, cut_digit
from capsserve.images.planes import Array, bounds
from capsserve.images.render import render
from capsserve.images.settings import Preparation
from capsserve.reading.alphabet import DIGITS

from .canvas import Canvas
from .layout import write_text
from .line_samples import false_alarm
from .scenes import Framing, compose, placement
from .sources import Sources
from .symbols import choose_hand, write_symbol
from .writing import Writing

# How often each is shown as it is.
_SCANS: dict[str, float] = {"usps": 10, "swiss": 6, "optdigits": 2, "bhmsds": 1, "mnist": 3, "letters": 9}
_REFUSED_LETTERS = "ACEFHKMNRUVWXY"  # Alone, the others cannot be told from somebody's digit.
_SCANNED, _EMPTY = 0.38, 0.025


class Sample(NamedTuple):
    image: Array  # [H, W]
    sources: Array  # [2, H, W]: each digit's ink alone.
    labels: list[int]  # Two, with -1 where a digit is absent.


def digit_sample(
    sources: Sources, size: tuple[int, int], preparation: Preparation, random: Random, twins: float = 0.0
) -> Sample:
    """Draw one picture. `size` is the input's width and height, and `twins` the share of pairs of one class."""
    if random.random() < _SCANNED:
        return _scanned(sources, size, preparation, random)
    writing, empty = write_symbol(sources, random, twins), random.random() < _EMPTY
    framing = _framing(writing, random)
    scene = compose(sources, writing, framing, random, empty)
    if empty:
        image, _ = cut_digit(scene.pixels, false_alarm(scene, random), size, preparation.digit_size)
        return Sample(image * (preparation.method == "crop"), np.zeros((2, *image.shape), np.float32), [-1, -1])
    box = _misplaced(np.concatenate(scene.lines[0].outlines), scene.field.light, random)
    image, to_picture = cut_digit(scene.pixels, box, size, preparation.digit_size)
    to_image = cv2.invertAffineTransform(to_picture) @ np.vstack([placement(writing, framing), (0, 0, 1)])
    layers, labels, whole = np.zeros((2, *image.shape), np.float32), list[int](), Canvas(size, to_image)
    pen = max(writing.pen, 0.07)
    for glyph, label in zip(writing.glyphs, writing.labels, strict=True):
        if label in DIGITS and (twins or int(label) not in labels) and len(labels) < 2:
            alone = Canvas(size, to_image)
            alone.draw([glyph], pen)
            layers[len(labels)] = alone.coverage()
            labels.append(int(label))
    if preparation.method == "ink":
        whole.draw(writing.glyphs + writing.strokes, pen)
        image = whole.coverage()
    return Sample(image, layers, [*labels, -1, -1][:2])


def clean_digit(sources: Sources, random: Random) -> tuple[Array, int]:
    """Anybody's digit, laid out as MNIST's are, and its class."""
    hand, digit = choose_hand(sources, random), random.choice(DIGITS)
    writing = write_text(hand, [digit], 2, 0.2, None, random)
    canvas = Canvas((96, 64), placement(writing, Framing((96, 64), (48, 32), 40)))
    canvas.draw(writing.glyphs, writing.pen)
    ink = canvas.coverage()
    x, y, width, height = bounds(ink > 0.1)
    return render(ink[y : y + height, x : x + width], 28, 28, Preparation(stroke_width=1.9)), int(digit)


def _framing(writing: Writing, random: Random) -> Framing:
    left, top, right, bottom = writing.extent
    length = (right - left) / (bottom - top)
    scale = random.uniform(24, 36) if random.random() < 0.85 or writing.pen < 0.05 else random.uniform(12, 24)
    scale /= max(1, length / 1.5)
    tight = random.random() < 0.25
    before, after = (random.uniform(0, 0.4) if tight else 0.35 + abs(1 - length) / 2 for _ in range(2))
    over, under = (random.uniform(-0.04, 0.2) if tight else 0.35 * max(1, length) for _ in range(2))
    size = max(4, round(scale * (before + length + after))), round(scale * (over + 1 + under))
    angle = random.gauss(0, 0.04 if random.random() < 0.7 else 0.14)
    return Framing(size, (scale * (before + length / 2), scale * (over + 0.5)), scale, angle)


def _scanned(sources: Sources, size: tuple[int, int], preparation: Preparation, random: Random) -> Sample:
    scan, label = sources.pick_scan(_SCANS, random, _REFUSED_LETTERS)
    x, y, width, height = bounds(scan >= scan.max() / 3)
    box = _misplaced(np.array([(x, y), (x + width, y + height)]), True, random)
    image, _ = cut_digit(scan, box, size, preparation.digit_size)
    return Sample(image, np.stack([image * label.isdigit(), 0 * image]), [int(label) if label.isdigit() else -1, -1])


def _misplaced(points: Array, light: bool, random: Random) -> Line:
    """The box around these points, a little off, and now and then well off."""
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    box = Line((left + right) / 2, (top + bottom) / 2, max(1, right - left), max(1, bottom - top), light=light)
    error = 0.025 if random.random() < 0.8 else 0.075
    zoom, side = math.exp(random.gauss(0.01, 1.5 * error)), max(box.length, box.height)
    x, y = box.x + random.gauss(0, error) * side, box.y + random.gauss(0, error) * side
    return replace(box, x=x, y=y, length=box.length * zoom, height=box.height * zoom)
