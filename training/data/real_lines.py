"""Batches of real lines of writing, whose texts are known but not where each character stands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np
import torch
from torch.nn import functional

from capsserve.images.crops import Line, cut_line
from capsserve.images.decode import Decoded
from capsserve.images.planes import Array
from capsserve.images.search import find_line
from capsserve.images.settings import LINE_HEIGHT
from capsserve.model import find_writing
from capsserve.reading.alphabet import ALPHABET, CROSSED_OUT, OTHER, SIGNS

from .batches import LineBatch

_WIDTH_STEP = 32  # Batches come in multiples of this width, so that few shapes are compiled.
_NARROWEST_CHARACTER = 0.2  # In digit heights. A line with less room for each is not the one that was labelled.


@dataclass(frozen=True)
class LabelledLine:
    patch: Array
    line: Line
    text: str
    with_signs: bool  # Whether `text` holds the signs that are written.


def find_labelled_line(picture: Decoded, text: str, with_signs: bool) -> LabelledLine | None:
    """None if the reader would never be shown this writing, and so cannot learn from it."""
    found = next(iter(find_line(picture, find_writing).lines), None)
    if found is None or len(text) * _NARROWEST_CHARACTER > 1 + found.line.length / found.line.height:
        return None
    return LabelledLine(found.patch.pixels, found.line, text, with_signs)


def found_roughly(line: Line, zoom: float, random: Random) -> Line:
    return replace(
        line,
        x=line.x + random.gauss(0, 0.1) * line.height,
        y=line.y + random.gauss(0, 0.055) * line.height,
        length=max(0, line.length + random.gauss(0.05, 0.2) * line.height),
        height=line.height / zoom,
        angle=line.angle + random.gauss(0, 0.08) / max(1.2, line.length / line.height),
    )


def line_batch(lines: Sequence[LabelledLine], cuts: Sequence[Array]) -> LineBatch:
    width = max(2 * _WIDTH_STEP, math.ceil(max(cut.shape[1] for cut in cuts) / _WIDTH_STEP) * _WIDTH_STEP)
    slots = max(width // 6, *(len(each.text) for each in lines))
    images, labels = np.zeros((len(lines), 1, LINE_HEIGHT, width), np.float32), np.full((len(lines), slots), -1)
    for row, (line, cut) in enumerate(zip(lines, cuts, strict=True)):
        images[row, 0, :, : cut.shape[1]] = cut
        labels[row, : len(line.text)] = [ALPHABET.index(character) for character in line.text]
    unlabelled = [
        [label in (OTHER, CROSSED_OUT) or (label in SIGNS and not each.with_signs) for label in ALPHABET]
        for each in lines
    ]
    boxes, never = torch.full((len(lines), slots, 4), torch.nan), torch.zeros(len(lines), dtype=torch.bool)
    return LineBatch(torch.from_numpy(images), torch.from_numpy(labels), boxes, never, torch.tensor(unlabelled), never)


def varied_cut(labelled: LabelledLine, random: Random) -> Array:
    """The line as another hand and pen might have written it."""
    line = found_roughly(labelled.line, math.exp(random.gauss(0, 0.1)), random)
    cut, _ = cut_line(labelled.patch, replace(line, length=max(line.length, labelled.line.length)))
    stretch = math.exp(random.gauss(0, 0.12))
    width = max(math.ceil(cut.shape[1] * stretch), 8 * len(labelled.text) + 8)  # CTC needs two columns a character.
    return wobbled(cut, random, width, slant=random.gauss(0, 0.14))


def wobbled(cut: Array, random: Random, width: int, slant: float = 0.0) -> Array:
    """Bent by a pixel or so, and a little paler or bolder."""
    columns, rows = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(LINE_HEIGHT, dtype=np.float32))
    wobble = np.random.default_rng(random.getrandbits(32)).normal(0, 1, (4, width // 10 + 2, 2)).astype(np.float32)
    across, down = cv2.split(cv2.resize(wobble, (width, LINE_HEIGHT), interpolation=cv2.INTER_CUBIC))
    across = across + columns * (cut.shape[1] / width) + slant * (rows - LINE_HEIGHT / 2)
    varied: Array = cv2.remap(cut, across, down + rows, cv2.INTER_LINEAR) ** math.exp(random.gauss(0, 0.25))
    return varied


def worn(cut: Array, random: Random) -> Array:
    """With another pen's width, softer, grainier, or with a piece of a stroke lost."""
    kind, rows = random.random(), LINE_HEIGHT
    if kind < 0.4:
        changed = (cv2.dilate if kind < 0.25 else cv2.erode)(
            cut, np.ones(random.choice([(2, 1), (1, 2), (2, 2)]), np.uint8)
        )
        cut = cv2.addWeighted(cut, 0.35, changed, 0.65, 0)
    elif kind < 0.55:
        cut = cv2.GaussianBlur(cut, (0, 0), random.uniform(0.5, 1))
    cut = cut / max(float(cut.max()), 0.25)
    noise = np.random.default_rng(random.getrandbits(32))
    if random.random() < 0.4:
        cut = cut * cv2.resize(
            noise.uniform(0.35, 1.2, (rows // 4, cut.shape[1] // 4)).astype(np.float32), cut.shape[::-1]
        )
    if random.random() < 0.3:
        cut = cut + noise.normal(0, random.uniform(0, 0.12), cut.shape).astype(np.float32)
    if random.random() < 0.25:
        top, left = random.randrange(rows - 3), random.randrange(cut.shape[1])
        cut[top : top + random.randint(2, 4), left : left + random.randint(8, 40)] *= 0.1
    return cut.clip(0, 1)


def joined_batches(parts: Sequence[LineBatch]) -> LineBatch:
    return LineBatch(*map(_joined, zip(*parts, strict=True)))


def _joined(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """One batch's rows after another's, padded to the largest."""
    shape, filling = (
        np.max([each.shape for each in tensors], axis=0).tolist(),
        -1 if tensors[0].dtype == torch.int64 else 0,
    )
    padded = [
        functional.pad(
            each,
            [pad for axis in range(each.ndim - 1, 0, -1) for pad in (0, shape[axis] - each.shape[axis])],
            value=filling,
        )
        for each in tensors
    ]
    return torch.cat(padded)
