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
from capsserve.reading.alphabet import DIGITS, OTHER

from .canvas import Canvas
from .corrections import cross_out
from .glyphs import Glyph, curve, from_strokes
from .hands import Hand
from .layout import write_pair, write_text
from .line_samples import false_alarm
from .scenes import Framing, compose, placement
from .sources import Sources
from .writing import Writing

# How often each is shown as it is.
_SCANS: dict[str, float] = {"usps": 10, "swiss": 6, "optdigits": 2, "bhmsds": 1, "mnist": 3, "letters": 9}
_REFUSED_LETTERS = "ACEFHKMNRUVWXY"  # Alone, the others cannot be told from somebody's digit.
_SCANNED, _EMPTY = 0.38, 0.025
# Beside the hands of written numbers, those that lone digits come in more often.
_FAVOURED_HANDS = {None: 70, "pendigits": 12, "styles": 8, "square": 8, "font": 10, "bhmsds": 2}


class Sample(NamedTuple):
    image: Array  # [H, W]
    sources: Array  # [2, H, W]: each digit's ink alone.
    labels: list[int]  # Two, with -1 where a digit is absent.


def digit_sample(sources: Sources, size: tuple[int, int], preparation: Preparation, random: Random) -> Sample:
    """Draw one training picture. `size` is the input's width and height."""
    if random.random() < _SCANNED:
        return _scanned(sources, size, preparation, random)
    writing, empty = write_symbol(sources, random), random.random() < _EMPTY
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
        if label in DIGITS and int(label) not in labels and len(labels) < 2:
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
    hand, digit = _choose_hand(sources, random), random.choice(DIGITS)
    writing = write_text(hand, [digit], 2, 0.2, None, random)
    canvas = Canvas((96, 64), placement(writing, Framing((96, 64), (48, 32), 40)))
    canvas.draw(writing.glyphs, writing.pen)
    ink = canvas.coverage()
    x, y, width, height = bounds(ink > 0.1)
    return render(ink[y : y + height, x : x + width], 28, 28, Preparation(stroke_width=1.9)), int(digit)


def write_symbol(sources: Sources, random: Random) -> Writing:
    """Mostly one digit. Else a pair, a digit with a neighbour, or something that is no digit."""
    hand, kind, digit = _choose_hand(sources, random), random.random(), random.choice(DIGITS)
    if hand.uses_pen and kind > 0.12:  # A large drawing's stroke is thinner, and a marker's bolder, than a number's.
        hand.pen = random.choices([hand.pen, random.uniform(0.02, 0.05), random.uniform(0.12, 0.21)], [70, 21, 9])[0]
    if hand.slant > 0.35:
        hand.slant *= random.choice([0.3, 0.6, 1])
    pitch = random.uniform(0.85, 1.8) if random.random() < 0.12 else None
    if kind < 0.12 and not hand.printed:
        return write_pair(hand, random, nearest=0.05)
    if 0.12 < kind < 0.17:
        text = random.choice([[digit, random.choice(DIGITS)], [random.choice("--+$"), digit], [digit, "."]])
        return write_text(hand, text, 4, random.uniform(0, 0.3), None, random)
    if 0.83 < kind < 0.86:
        return _flagged_one(random)
    if 0.79 < kind < 0.83 and hand.uses_pen:  # Often, because pairs teach that this is a 0 and a 1.
        writing = write_text(hand, ["0"], 2, 0.2, pitch, random)
        writing.strokes.append(_stroke_in_zero(writing.glyphs[0].box, random))
        return writing
    if kind < 0.86:
        return write_text(hand, [digit], 2, 0.2, pitch, random)
    if kind < 0.96:
        return write_text(hand, [OTHER if kind < 0.95 else random.choice("-+=%$")], 2, 0.2, pitch, random)
    writing = write_text(hand, [digit], 2, 0.2, pitch, random)
    if kind < 0.98:
        cross_out(writing, range(1), random.choice(["cross", "scribble", "scribble", "bare"]), random)
        return writing
    doodle = curve(*((random.uniform(0, 1.1), random.random()) for _ in range(random.randint(9, 18))))
    return Writing([OTHER], [doodle], pen=min(hand.pen, 0.08))


def _stroke_in_zero(box: tuple[float, float, float, float], random: Random) -> Glyph:
    """A slash, or the end of the ring where the pen runs on and curls inwards."""
    left, top, right, bottom = box
    if random.random() < 0.75:
        over, inset = random.uniform(-0.12, 0.18), random.uniform(-0.15, 0.25) * (right - left)
        return curve((right - inset, top - over), (left + inset, bottom + over))
    start, bend, end = (left + (right - left) * random.uniform(*span) for span in ((0.5, 0.7), (0.65, 0.9), (0.4, 0.7)))
    depth = random.uniform(0.25, 0.55)
    return curve((start, top + 0.02), (bend, top + 0.45 * depth), (end, top + depth))


def _flagged_one(random: Random) -> Writing:
    """As sans-serif type and neat hands have it: an upright stem and a straight flag, which fonts alone seldom show."""
    length, fall = random.uniform(0.18, 0.6), random.uniform(0.42, 1)
    flag, stem = np.linspace((0, length * math.sin(fall)), (length * math.cos(fall), 0), 6), np.linspace(0, 1, 12)
    foot = flag[-1] + stem[:, None] * (random.gauss(0, 0.02), 1)
    return Writing(["1"], [from_strokes([flag, foot])], pen=random.uniform(0.06, 0.24))


def _choose_hand(sources: Sources, random: Random) -> Hand:
    return Hand(sources, random, random.choices(list(_FAVOURED_HANDS), list(_FAVOURED_HANDS.values()))[0])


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
