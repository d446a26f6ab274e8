"""The collected handwriting and the fonts that the generator draws on, split by writer where writers are known."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np

from capsserve.evaluation.datasets import DataError, read_idx_set
from capsserve.images.planes import Array

from ..pictures.fonts import find_fonts
from .glyphs import Glyph, from_scan, from_strokes, upright
from .settings import WritingData

Part = Literal["train", "validation"]

# Writers who are in neither part are kept for tests.
_VALIDATION_WRITERS = ("0004_CH4M", "0011_CH2F", "train27", "train28", "train29", "train30")
_TEST_WRITERS = ("0007_CH3M", "0014_CH3F", "0021_CH4M", *(f"test{number}" for number in range(1, 15)))
_VALIDATION_SHARE = 0.08  # Of a collection whose writers are unknown: its last samples.


class Collection:
    """Samples of characters, by writer. Each is traced when it is first used."""

    def __init__(self, labels: Array, writers: Array | None, part: Part, trace: Callable[[int, bool], Glyph]) -> None:
        self._trace = trace
        self._traced: dict[tuple[int, bool], Glyph] = {}
        if writers is None:
            held = np.arange(len(labels)) >= len(labels) * (1 - _VALIDATION_SHARE)
            writers, usable = np.zeros(len(labels), int), np.ones(len(labels), bool)
        else:
            held, usable = np.isin(writers, _VALIDATION_WRITERS), ~np.isin(writers, _TEST_WRITERS)
        chosen = np.flatnonzero(usable & (held == (part == "validation")))
        by_writer: dict[object, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, writer, label in zip(
            chosen.tolist(), writers[chosen].tolist(), labels[chosen].tolist(), strict=True
        ):
            by_writer[writer][str(label)].append(index)
        self.writers = [dict(samples) for samples in by_writer.values()]

    def pick(self, samples: Sequence[int], thinned: bool, random: Random) -> Glyph:
        key = random.choice(samples), thinned
        if key not in self._traced:
            self._traced[key] = upright(self._trace(*key))
        return self._traced[key]


@dataclass(frozen=True)
class Sources:
    collections: dict[str, Collection]
    fonts: list[list[Path]]  # The files of each family.
    checksum: str


def open_sources(settings: WritingData, data: Path, part: Part) -> Sources:
    checksum = hashlib.sha256()
    collections: dict[str, Collection] = {}
    for name in settings.collections:
        arrays = _read(name, data)
        checksum.update(arrays["labels"].tobytes())
        if name in ("bhmsds", "letters"):  # They are sorted by class, so their last samples would be one class.
            order = np.random.RandomState(0).permutation(len(arrays["labels"]))
            arrays = {key: array[order] for key, array in arrays.items()}
        collection = Collection(arrays["labels"], arrays.get("writers"), part, _tracer(arrays))
        if collection.writers:
            collections[name] = collection
    patterns = settings.fonts if part == "train" else settings.validation_fonts
    return Sources(collections, find_fonts(Path(settings.font_folder), patterns), checksum.hexdigest())


def _read(name: str, data: Path) -> dict[str, Array]:
    if name == "mnist":
        return dict(zip(("images", "labels"), read_idx_set(data, "train"), strict=True))
    file = "usps/train.npz" if name == "usps" else f"hands/{name}.npz"
    if not (data / file).is_file():
        raise DataError(f"{data} has no {file}: add it, or take {name} out of data.collections in the recipe")
    with np.load(data / file) as arrays:
        return dict(arrays)


def _tracer(arrays: dict[str, Array]) -> Callable[[int, bool], Glyph]:
    def scan(index: int, thinned: bool) -> Glyph:
        return from_scan(arrays["images"][index], thinned)

    def pen(index: int, thinned: bool) -> Glyph:
        first, last = arrays["sample_start"][index : index + 2]
        starts = arrays["stroke_start"][first : last + 1]
        return from_strokes(np.split(arrays["points"][: starts[-1]], starts[:-1])[1:])

    return scan if "images" in arrays else pen
