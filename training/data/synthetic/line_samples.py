"""Batches for a line reader: scenes, cut out as a finder that errs a little would cut them."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import cv2
import numpy as np
import torch

from capsserve.images.crops import Line, cut_line
from capsserve.images.planes import Array
from capsserve.images.settings import DIGIT_HEIGHT, LINE_HEIGHT, STRETCH
from capsserve.reading.alphabet import ALPHABET

from ..batches import LineBatch
from ..notary import NotaryPage, notary_numbers, notary_words
from ..notary_glyphs import glyph_collection
from ..real_lines import LabelledLine, found_roughly, joined_batches, line_batch, varied_cut, wobbled
from .hands import Hand
from .layout import write_drawn, write_pair
from .scenes import Framing, Scene, choose_writing, compose, scan_scene
from .sources import Sources
from .symbols import write_symbol, write_tick
from .writing import Writing

# A batch holds lines of one of these widths, and as many as make up its pixels, so that little of it is padding.
WIDTHS = (64, 64, 96, 128, 128, 160, 192, 256)
USUAL_WIDTH = 128
_EMPTY, _UPSIDE_DOWN, _WOBBLED = 0.05, 0.04, 0.3
_NOTARY_NUMBERS, _NOTARY_WORDS = 0.09, 0.02  # More of those old hands would cost modern ones.
_SHORT_ROOM = 2.2  # In digit heights. Lines with less room are often what a picture of one symbol shows.


class LineSampler:
    def __init__(self, sources: Sources, real: Sequence[NotaryPage] = ()) -> None:
        by_page = {place: notary_numbers([page]) for place, page in enumerate(real)}
        numbers = [line for lines in by_page.values() for line in lines]
        self._numbers = sorted(numbers, key=lambda each: each.line.length / each.line.height)
        glyphs = {"notary": glyph_collection(by_page)} if numbers else {}
        self._sources = replace(sources, collections=sources.collections | glyphs)
        self._pages = [page for page in real if any(line.kind == "words" for line in page.lines)]

    def draw(self, size: int, generator: torch.Generator) -> LineBatch:
        random = Random(generator.initial_seed())
        width = random.choice(WIDTHS)
        count = max(2, size * USUAL_WIDTH // width)
        real = self._real_lines(count, width, random)
        batch = self.lines([width] * (count - len(real)), random)
        if real:
            batch = joined_batches([batch, line_batch(*zip(*real, strict=True))])
        return LineBatch(*(tensor.to(generator.device) for tensor in batch))

    def _real_lines(self, count: int, width: int, random: Random) -> list[tuple[LabelledLine, Array]]:
        """With their cuts. Few real numbers are long, so wide batches are generated."""
        if not (self._numbers and self._pages) or width > 160:
            return []
        room = width / (DIGIT_HEIGHT * STRETCH) - 1.3
        fitting = bisect.bisect(self._numbers, room, key=lambda each: each.line.length / each.line.height)
        lines = random.choices(
            self._numbers[fitting // 3 * (width > 96) : fitting + 1], k=round(_NOTARY_NUMBERS * count)
        )
        lines += [
            notary_words(page, room, random) for page in random.choices(self._pages, k=round(_NOTARY_WORDS * count))
        ]
        return [(line, cut) for line in lines if (cut := varied_cut(line, random)).shape[1] <= width]

    def validation(self, count: int) -> LineBatch:
        random = Random(0)
        return self.lines(random.choices(WIDTHS[:-1], k=count), random)

    def lines(self, widths: list[int], random: Random) -> LineBatch:
        """Lines that nearly fill these widths."""
        slots = max(widths) // 6
        images = np.zeros((len(widths), 1, LINE_HEIGHT, max(widths)), np.float32)
        labels, boxes = np.full((len(widths), slots), -1), np.zeros((len(widths), slots, 4), np.float32)
        turned = [random.random() < _UPSIDE_DOWN for _ in widths]
        overlapping = np.zeros(len(widths), bool)
        for row, width in enumerate(widths):
            image, characters, places, overlapping[row] = self._line(width, turned[row], random)
            images[row, 0, :, : image.shape[1]] = image
            labels[row, : len(characters)] = [ALPHABET.index(character) for character in characters]
            boxes[row, : len(characters)] = places
        unlabelled = np.zeros((len(widths), len(ALPHABET)), bool)
        return LineBatch(*map(torch.as_tensor, (images, labels, boxes, turned, unlabelled, overlapping)))

    def _line(self, width: int, turned: bool, random: Random) -> tuple[Array, list[str], Array, bool]:
        while True:
            zoom = math.exp(random.gauss(0.02, 0.11))
            room = 1.1 * (width - 16) / (DIGIT_HEIGHT * STRETCH * zoom) - 0.3
            scene = line_scene(self._sources, room * random.uniform(0.3 if width == WIDTHS[0] else 0.85, 1), random)
            found = found_roughly(scene.field, zoom, random)
            found = replace(found, angle=found.angle + math.pi * turned)
            if scene.lines and scene.lines[0].labels[-1] in "-=" and not turned and random.random() < 0.5:
                # The finder often stops short of a closing stroke's end, and the cut goes through it.
                lost = random.random() * float(np.ptp(scene.lines[0].outlines[-1][:, 0]))
                found = replace(found, x=found.x - lost / 2, length=max(0, found.length - lost))
            if not scene.lines and random.random() < 0.5:
                found = false_alarm(scene, random)
            image, to_picture = cut_line(scene.pixels, found)
            image = wobbled(image, random, image.shape[1]) if random.random() < _WOBBLED else image
            labels, outlines = (scene.lines[0].labels, scene.lines[0].outlines) if scene.lines else ([], [])
            to_line = cv2.invertAffineTransform(to_picture)
            placed = [cv2.transform(outline[None], to_line)[0] for outline in outlines]
            boxes = np.array([(*each.min(axis=0), *each.max(axis=0)) for each in placed]).reshape(-1, 4)[
                :, [0, 2, 1, 3]
            ]
            boxes[:, 1] = np.minimum(boxes[:, 1], image.shape[1])
            if boxes[:, 1].max(initial=0) <= width and len(labels) <= width // 6:
                return image[:, :width], labels, boxes, any(line.overlapping for line in scene.lines[:1])


def false_alarm(scene: Scene, random: Random) -> Line:
    """A part of an empty form that the finder took for writing, such as a corner or a tick of a comb."""
    contrast = np.abs(scene.pixels - np.median(scene.pixels))
    y, x = random.choice(np.argwhere(contrast >= 0.6 * contrast.max()).tolist())
    height = scene.field.height * random.uniform(0.3, 1)
    length = height * random.choice([0.3, 0.3, 1, 3])
    return replace(scene.field, x=x, y=y - height * random.uniform(0, 0.5), length=length, height=height)


def _choose(sources: Sources, room: float, boxed: float, random: Random) -> Writing:
    kind = random.random()
    if room < _SHORT_ROOM and kind < 0.2:
        return write_symbol(sources, random)
    if room < _SHORT_ROOM and kind < 0.26 and not (hand := Hand(sources, random)).printed:
        return write_pair(hand, random, nearest=0)
    if room < _SHORT_ROOM and 0.26 < kind < 0.3:
        return write_tick(random)
    if room < 2 * _SHORT_ROOM and kind > 0.72:
        return write_drawn(Hand(sources, random, random.choice([None, None, "pendigits"])), random)
    return choose_writing(sources, room, random, boxed)


def line_scene(sources: Sources, room: float, random: Random) -> Scene:
    """A line with little paper around it, as fine or as coarse as real pictures are."""
    empty = random.random() < _EMPTY
    if room < _SHORT_ROOM and sources.has_scans and random.random() < 0.26:
        return scan_scene(sources, (random.randint(32, 44),) * 2, random, letters="ACEFHKMNRUVWXY", pairs=0.65)
    writing = _choose(sources, room, 0.4 if empty else 0.16, random)
    left, top, right, bottom = writing.extent
    length = (right - left) / (bottom - top)
    scale = random.uniform(20, 32) if random.random() < 0.85 else random.uniform(12, 20)
    angle = random.gauss(0, 0.02)
    tight = random.random() < (0.08 if writing.pitch else 0.35) and not writing.on_screen
    scale *= 2 if writing.on_screen else 1  # A pad is large, and a point fades more than a stroke as that is shrunk.
    before, after = (0.6 * random.random() ** 2 if tight else 1 for _ in range(2))
    over, under = (random.uniform(-0.04, 0.35) if tight else 0.5 for _ in range(2))
    if tight and length > 1.3 and random.random() < 0.15:  # A cell was cut out, and the writing overran it.
        before, over = random.choice([(-random.uniform(0, 0.14), over), (before, -random.uniform(0, 0.14))])
    under = max(under, 0.15 * ("," in writing.labels))
    size = max(4, round(scale * (before + length + after))), round(scale * (over + 1 + under))
    centre = scale * (before + length / 2), scale * (over + 0.5)
    return compose(sources, writing, Framing(size, centre, scale, angle), random, empty)
