"""Compose a picture of writing on paper, and say what is where in it."""

import math
from dataclasses import dataclass, replace
from random import Random
from string import ascii_uppercase

import cv2
import numpy as np

from capsserve.images.crops import Line
from capsserve.images.planes import Array, bounds
from capsserve.reading.alphabet import FRACTIONS, OTHER

from . import paper
from .canvas import Canvas
from .flourishes import flourishes, pencilled_check
from .glyphs import Glyph
from .hands import Hand
from .layout import write_number, write_ones, write_other, write_pair
from .overlays import highlight, stamp
from .sources import Sources
from .stationery import Extent, print_form, print_labels, sprinkle
from .words import write_word
from .writing import Writing

_LARGE_DIGIT = 36  # Pixels.
_SCANS = {"usps": 3, "optdigits": 2, "bhmsds": 2, "mnist": 2, "swiss": 0.5, "letters": 0.7}


@dataclass(frozen=True)
class Framing:
    """How much of the page the picture shows."""

    size: tuple[int, int]  # Width and height, in pixels.
    centre: tuple[float, float]  # Of the writing.
    scale: float  # Pixels to a digit's height.
    angle: float = 0.0


@dataclass(frozen=True)
class WrittenLine:
    line: Line
    labels: list[str]
    outlines: list[Array]  # Points of each character, in the picture's pixels.
    is_number: bool
    printed: bool = False
    overlapping: bool = False


@dataclass(frozen=True)
class Scene:
    pixels: Array  # uint8 grey.
    ink: Array  # The share of each pixel that the lines cover.
    field: Line  # Where the first line is, or would be if the field were not empty.
    lines: list[WrittenLine]


def choose_writing(sources: Sources, room: float, random: Random, boxed: float = 0.15) -> Writing:
    hand, kind = Hand(sources, random), random.random()
    if kind < 0.015:
        return write_other(hand, room, random)
    if 0.1 < kind < 0.125 and room > 1:
        return write_ones(hand, random, random.random() < 0.4)
    if kind > 0.985 and room > 1.5 and not hand.printed:
        return write_word(sources, hand, room, random)
    if 0.03 < kind < 0.1 and room < 2.2 and not hand.printed:
        return write_pair(hand, random, nearest=0.05)
    return write_number(hand, room, random, boxed=random.random() < boxed)


def compose(sources: Sources, writing: Writing, framing: Framing, random: Random, empty: bool = False) -> Scene:
    """Put writing on paper. With `empty`, the field is laid out for this writing, and nobody has filled it in."""
    to_pixels = placement(writing, framing)
    page = _visible(to_pixels, framing.size)
    written, marks, printed = (Canvas(framing.size, to_pixels) for _ in range(3))
    light = random.random() < 0.06

    lines = [] if empty else [writing]
    for neighbour in _neighbours(sources, writing, page, random):
        _, top, _, bottom = neighbour.extent
        seen = (min(bottom, page[3]) - max(top, page[1])) / (bottom - top)
        if seen > 0.85 and not empty:
            lines.append(neighbour)
        elif 0 < seen < 0.55:  # The picture's edge cuts it: it belongs to another field.
            marks.draw(neighbour.glyphs + neighbour.strokes, writing.pen)
    nib = random.uniform(0.5, 1.1) * writing.pen if writing.glyphs[0].ink is None and random.random() < 0.2 else 0
    nib *= not writing.on_screen
    for line in lines:
        draw_writing(written, line, nib, random)
    written.widen(nib, random.gauss(0.2, 0.4))
    check: list[Glyph] = []
    if not empty:
        marks.draw(flourishes(writing, random), writing.pen * random.uniform(0.5, 1))
        if writing.is_number and not (writing.pitch or writing.on_screen) and random.random() < 0.035:
            check = pencilled_check(writing, random)
            marks.draw(check, writing.pen * random.uniform(0.6, 1), random.uniform(0.25, 0.6))

    if not writing.on_screen:
        print_form(printed, writing, page, random)
        if sources.fonts and random.random() < (0.3 if page[3] - page[1] > 2.5 else 0.1):
            print_labels(printed, sources, writing, page, random)
        if random.random() < 0.25:
            sprinkle(printed, page, random)

    ink = written.coverage()
    overlay = Canvas(framing.size, to_pixels)
    if not writing.on_screen and (kind := random.random()) < 0.035:
        highlight(overlay, writing, random) if kind < 0.02 else stamp(overlay, sources, writing, random)
    pixels = _photograph(sources, ink, (marks, printed, overlay), writing, framing, random)
    placed = [_placed(line, to_pixels, framing, light) for line in lines]
    field = _reaching(_placed(writing, to_pixels, framing, light).line, check, to_pixels)
    return Scene(255 - pixels if light else pixels, ink, field, placed)


def _reaching(line: Line, strokes: list[Glyph], to_pixels: Array) -> Line:
    """As long as a finder makes it that takes these strokes for a character."""
    xs = [float(to_pixels[0] @ (x, 0.5, 1)) for stroke in strokes for x in stroke.box[::2]]
    left, right = min([line.x - line.length / 2, *xs]), max([line.x + line.length / 2, *xs])
    return replace(line, x=(left + right) / 2, length=right - left) if strokes else line


def scan_scene(
    sources: Sources, size: tuple[int, int], random: Random, letters: str = ascii_uppercase, pairs: float = 0.1
) -> Scene:
    """A collected character that was only enlarged, in either polarity. The share `pairs` are two that overlap."""
    scans = [sources.pick_scan(_SCANS, random, letters)]
    if random.random() < pairs and "mnist" in sources.collections:
        drawn = [sources.pick_scan({"mnist": 1}, random) for _ in range(2)]
        shifts = np.array([[random.randint(0, 8) for _ in "yx"] for _ in drawn])
        scans = [
            (np.pad(scan, np.c_[shift, 8 - shift]), label) for (scan, label), shift in zip(drawn, shifts, strict=True)
        ]
    margins = [[round(random.uniform(0, 0.3) * len(scans[0][0])) for _ in range(2)] for _ in range(2)]
    margins = margins if random.random() < 0.4 else [[0, 0], [0, 0]]
    resampling = cv2.INTER_NEAREST_EXACT if random.random() < 0.15 else cv2.INTER_CUBIC
    inks = [cv2.resize(np.pad(scan, margins), size, interpolation=resampling) / np.float32(255) for scan, _ in scans]
    boxes = [np.cumsum(np.reshape(bounds(ink >= ink.max() / 3), (2, 2)), axis=0, dtype=np.float32) for ink in inks]
    order = np.argsort([box[:, 0].sum() for box in boxes]).tolist()
    ink = np.max(inks, axis=0) if random.random() < 0.7 else np.minimum(np.sum(inks, axis=0), 1)
    x, y, width, height = bounds(ink >= ink.max() / 3)
    line = Line(x + width / 2, y + height / 2, width, max(height, 0.4 * width), light=random.random() < 0.5)
    white, contrast = (255, 1.0) if random.random() < 0.6 else (random.uniform(150, 255), random.uniform(0.4, 1))
    pixels = (white * (1 - contrast * ink)).astype(np.uint8)
    labels = [scans[index][1] if scans[index][1].isdigit() else OTHER for index in order]
    written = WrittenLine(
        line, labels, [boxes[index] for index in order], OTHER not in labels, overlapping=len(inks) > 1
    )
    return Scene(255 - pixels if line.light else pixels, ink, line, [written])


def placement(writing: Writing, framing: Framing, mirrored: bool = False) -> Array:
    """The 2x3 matrix from the writing's digit heights to the picture's pixels."""
    left, top, right, bottom = writing.extent
    scale = framing.scale / (bottom - top)
    cos, sin = scale * math.cos(framing.angle), scale * math.sin(framing.angle)
    turn = np.array([[cos, -sin], [sin, cos]]) * (-1 if mirrored else 1, 1)
    return np.column_stack([turn, framing.centre - turn @ ((left + right) / 2, (top + bottom) / 2)]).astype(np.float32)


def _visible(to_pixels: Array, size: tuple[int, int]) -> Extent:
    corners = np.array([[[0, 0], [size[0], 0], [0, size[1]], size]], np.float32)
    xs, ys = cv2.transform(corners, cv2.invertAffineTransform(to_pixels))[0].T.tolist()
    return min(xs), min(ys), max(xs), max(ys)


def _placed(writing: Writing, to_pixels: Array, framing: Framing, light: bool) -> WrittenLine:
    left, top, right, bottom = writing.extent
    x, y = (to_pixels @ ((left + right) / 2, (top + bottom) / 2, 1)).tolist()
    scale = float(np.hypot(*to_pixels[:, 0]))
    line = Line(x, y, (right - left) * scale, (bottom - top) * scale, framing.angle, light)
    outlines = []
    for glyph in writing.glyphs:
        reach = writing.pen / 2 if glyph.ink is None else 0
        rim = np.concatenate([glyph.points - np.float32(reach), glyph.points + np.float32(reach)])
        outlines.append(cv2.transform(rim[None], to_pixels)[0])
    return WrittenLine(line, writing.labels, outlines, writing.is_number, writing.printed, writing.overlapping)


def draw_writing(canvas: Canvas, writing: Writing, nib: float, random: Random) -> None:
    pen = writing.pen * (0.45 if nib else 1)
    canvas.draw(writing.strokes, pen * random.uniform(0.45, 1))
    written = list(zip(writing.glyphs, writing.labels, strict=True))
    canvas.draw([glyph for glyph, label in written if label not in FRACTIONS], pen)
    canvas.draw([glyph for glyph, label in written if label in FRACTIONS], min(pen, random.uniform(0.04, 0.1)))
    # The pen rests on a point, which makes it fatter than a stroke.
    points = [glyph for glyph, label in written if label in ".:"]
    width = max(random.choice([0.05, 0.05, 0.09, 0.09, 0.14]), writing.pen * random.uniform(0.9, 1.6))
    canvas.draw([glyph for glyph in points if glyph.ink is None], writing.pen if writing.on_screen else width)


def _neighbours(sources: Sources, writing: Writing, page: Extent, random: Random) -> list[Writing]:
    """Other lines, over or under this one."""
    left, top, right, bottom = writing.extent
    lines = []
    for above in (True, False):
        if random.random() > 0.17:
            continue
        hand, room = Hand(sources, random), min(8, random.uniform(0.5, 1.5) * (right - left) + 0.5)
        other = (write_number if random.random() < 0.6 else write_other)(hand, room, random)
        size = random.uniform(0.7, 1.15)
        space = top - page[1] if above else page[3] - bottom
        gap = random.choice(
            [random.uniform(0.03, 0.4), random.uniform(0.15, 0.8), max(0.15, space - random.uniform(0, 1))]
        )
        x = left + random.gauss(0, 0.8)
        y = top - gap - size * other.extent[3] if above else bottom + gap - size * other.extent[1]
        glyphs, strokes = (
            [each.moved(size, 0, x, 0, size, y) for each in part] for part in (other.glyphs, other.strokes)
        )
        if max(page[0] - x, x + size * other.extent[2] - page[2]) < size * other.extent[2] / 2:
            lines.append(Writing(other.labels, glyphs, strokes, writing.pen, printed=other.printed))
    return lines


def _photograph(
    sources: Sources, ink: Array, layers: tuple[Canvas, ...], writing: Writing, framing: Framing, random: Random
) -> Array:
    shape, scale, (marks, printed, overlay) = ink.shape, framing.scale, layers
    clean = writing.on_screen or random.random() < (0.18 if ink.any() else 0.35)
    contrast = random.uniform(0.75, 1) if clean else random.triangular(0.2, 1, 0.65)
    # On a bare sheet seen from close by, what is pale and sharp is hard pencil, and what shows through is soft.
    bare = scale > _LARGE_DIGIT and not (printed.used and printed.coverage().any())
    if bare and writing.pen * scale > 2 and random.random() < 0.25:
        contrast = random.uniform(0.07, 0.17)
    if scale > _LARGE_DIGIT:  # A hair's breadth on a large picture fades as that is shrunk.
        contrast *= min(1, max(0.1 / contrast, writing.pen * scale))
    darkness = np.maximum(ink, marks.coverage()) if marks.used else ink
    if not clean:
        pressure = np.abs(paper.clouds(shape, max(2, scale * random.uniform(0.12, 0.6)), random))
        darkness = darkness * np.maximum(1 - 0.45 * random.random() ** 1.5 * pressure, 0.3)
        if random.random() < 0.16:  # Pencil, or a pen that runs dry, marks only the tops of the paper's grain.
            tops = paper.clouds(shape, random.uniform(1, 3), random)
            darkness = darkness * (0.7 + random.uniform(0.1, 0.3) * tops).clip(0.1, 1)
    reflectance = 1 - contrast * darkness
    if overlay.used:
        reflectance *= 1 - contrast * random.uniform(0.12, 0.55) * overlay.coverage()
    if printed.used:
        bolder = random.uniform(0.15, 0.55) * (random.random() < 0.2)  # Print is often darker than pencil.
        reflectance *= 1 - min(0.95, contrast * random.uniform(0.25, 1.2) + bolder) * printed.coverage()
    # A thin stroke covers little of a pixel, so whatever lies behind it has to be paler still.
    visible = contrast * min(1, 0.25 + writing.pen * scale / 1.6)
    if random.random() < (0.13 if ink.any() else 0.6):
        strength = random.uniform(0.04, min(0.17, 0.3 * visible) if ink.any() else 0.16)
        reflectance *= 1 - strength * _bleed_through(sources, framing, bare, random)
    if clean:
        if scale > 14 and writing.pen * scale > 1.5 and random.random() < 0.3:  # A fax, or a drawing without smoothing.
            reflectance = (reflectance > 1 - visible * random.uniform(0.3, 0.55)).astype(np.float32)
        return np.asarray((reflectance * random.uniform(235, 255)).astype(np.uint8))

    if random.random() < (0.4 if scale > 8 else 0.15):
        reflectance *= 1 - visible * random.uniform(0.05, 0.36) * paper.pattern(shape, random)
    if not ink.any() and random.random() < 0.15:
        reflectance *= 1 - random.uniform(0.1, 1) * paper.screen(shape, random)
    reflectance *= paper.light(shape, random)
    if random.random() < 0.25:
        _darken_margins(reflectance, writing, framing, random)
    blur = random.random() ** 1.3 * min(1.4, 0.2 + scale * 0.028)
    return paper.capture(reflectance, visible, blur, random)


def _bleed_through(sources: Sources, framing: Framing, soft: bool, random: Random) -> Array:
    """Writing on the back of the sheet: mirrored, and often soft."""
    width, height = framing.size
    back = write_number(Hand(sources, random), min(6, random.uniform(0.4, 0.9) * width / framing.scale), random)
    centre = random.uniform(0.2, 0.8) * width, framing.centre[1] if random.random() < 0.7 else random.uniform(0, height)
    moved = Framing(framing.size, centre, framing.scale * random.uniform(0.8, 1.2), framing.angle)
    canvas = Canvas(framing.size, placement(back, moved, mirrored=True))
    canvas.draw(back.glyphs, max(back.pen, 0.07) * 1.3)
    # Only its softness tells a lone mirrored 0 or 8 from one in pencil.
    softness = random.uniform(0.025, 0.07) if soft and len(back.labels) < 3 else 0.06 * random.random() ** 2
    return cv2.GaussianBlur(canvas.coverage(), (0, 0), 0.2 + framing.scale * softness)


def _darken_margins(reflectance: Array, writing: Writing, framing: Framing, random: Random) -> None:
    """The table under the sheet, or the scanner's lid beside a book."""
    left, top, right, bottom = writing.extent
    half_length = framing.scale * (right - left) / (bottom - top) / 2
    half_height = framing.scale * 0.6 + half_length * abs(math.sin(framing.angle))
    (x, y), (width, height) = framing.centre, framing.size
    gaps = x - half_length, y - half_height, width - x - half_length, height - y - half_height
    every = random.random() < 0.3
    insets = [gap * random.uniform(0.15, 0.9) if gap > 3 and (every or random.random() < 0.35) else -9 for gap in gaps]
    x0, y0, x1, y1 = insets[0], insets[1], width - insets[2], height - insets[3]
    skew = min(8, 0.1 * max(0, min(gaps))) + 0.5
    corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)]) + [
        [random.uniform(-skew, skew) for _ in "xy"] for _ in range(4)
    ]
    sheet = np.zeros(reflectance.shape, np.uint8)
    cv2.fillConvexPoly(sheet, (corners * 8).astype(np.int32), (255,), cv2.LINE_AA, 3)
    table = random.uniform(0, 0.25) if random.random() < 0.6 else random.uniform(0.25, 1.15)
    beyond = table * (1 - random.uniform(0, 0.6) * (random.random() < 0.4) * paper.pattern(reflectance.shape, random))
    reflectance += (1 - sheet * np.float32(1 / 255)) * (beyond - reflectance)
