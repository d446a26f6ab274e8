"""The collected handwriting and the fonts that the generator draws on, split by writer where writers are known."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from string import ascii_uppercase
from typing import Literal

import numpy as np

from capsserve.errors import CapsserveError
from capsserve.evaluation.datasets import DataError, read_idx_set
from capsserve.images.planes import Array

from .glyphs import Glyph, from_scan, from_strokes, upright
from .settings import COLLECTIONS, CollectionName, Fonts

Part = Literal["train", "validation"]

# Writers who are in neither part are kept for tests.
_VALIDATION_WRITERS = ("0004_CH4M", "0011_CH2F", "train27", "train28", "train29", "train30")
TEST_WRITERS = ("0007_CH3M", "0014_CH3F", "0021_CH4M", *(f"test{number}" for number in range(1, 15)))
_VALIDATION_SHARE = 0.08  # Of a collection whose writers are unknown: its last samples.


class Collection:
    """Samples of characters, by writer. Each is traced when it is first used."""

    def __init__(self, arrays: dict[str, Array], part: Part) -> None:
        labels, writers = arrays["labels"], arrays.get("writers")
        self.labels = labels
        self.scans = arrays.get("images")  # Of all samples, light on black. Pen strokes have none.
        self._trace = _tracer(arrays)
        self._traced: dict[tuple[int, bool], Glyph] = {}
        if writers is None:
            held = np.arange(len(labels)) >= len(labels) * (1 - _VALIDATION_SHARE)
            writers, usable = np.zeros(len(labels), int), np.ones(len(labels), bool)
        else:
            held, usable = np.isin(writers, _VALIDATION_WRITERS), ~np.isin(writers, TEST_WRITERS)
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
    scripts: Sequence[list[Path]] = ()
    ideographs: Sequence[list[Path]] = ()

    @property
    def has_scans(self) -> bool:
        return any(collection.scans is not None for collection in self.collections.values())

    def pick_scan(self, weights: dict[str, float], random: Random, letters: str = ascii_uppercase) -> tuple[Array, str]:
        """A character as it was scanned, light on black, and its label. `weights` are those of the collections."""
        names = [name for name in weights if name in self.collections]
        [name] = random.choices(names, [weights[name] for name in names])
        collection = self.collections[name]
        writer = random.choice(collection.writers)
        label = random.choice([label for label in writer if label.isdigit() or label in letters])
        assert collection.scans is not None
        return collection.scans[random.choice(writer[label])], label


def open_sources(fonts: Fonts, names: Sequence[CollectionName], data: Path, part: Part) -> Sources:
    checksum = hashlib.sha256()
    collections = {name: open_collection(name, data, part) for name in names}
    for collection in collections.values():
        checksum.update(collection.labels.tobytes())
    patterns = fonts.fonts if part == "train" else fonts.validation_fonts
    usable: dict[str, Collection] = {name: each for name, each in collections.items() if each.writers}
    families, scripts, ideographs = (
        _find_fonts(Path(fonts.font_folder), each) for each in (patterns, fonts.script_fonts, fonts.ideograph_fonts)
    )
    return Sources(usable, families, checksum.hexdigest(), scripts, ideographs)


def open_collection(name: CollectionName, data: Path, part: Part) -> Collection:
    arrays = _read(name, data)
    if name in ("bhmsds", "letters"):  # They are sorted by class, so their last samples would be one class.
        order = np.random.RandomState(0).permutation(len(arrays["labels"]))
        arrays = {key: array[order] for key, array in arrays.items()}
    return Collection(arrays, part)


def collections_in(data: Path) -> list[CollectionName]:
    """MNIST and USPS, which must be there, and whichever of the others are."""
    return [name for name in COLLECTIONS if name in ("mnist", "usps") or (data / f"hands/{name}.npz").is_file()]


def _find_fonts(folder: Path, patterns: Sequence[str]) -> list[list[Path]]:
    families = [sorted(folder.rglob(pattern)) for pattern in patterns]
    for pattern, files in zip(patterns, families, strict=True):
        if not files:
            raise CapsserveError(f"no font {pattern} under {folder}: install it, or change data.fonts in the recipe")
    return families


def _read(name: str, data: Path) -> dict[str, Array]:
    if name == "mnist":
        return dict(zip(("images", "labels"), read_idx_set(data, "train"), strict=True))
    file = "usps/train.npz" if name == "usps" else f"hands/{name}.npz"
    path = next(filter(Path.is_file, (data / file, data / "data" / file)), None)
    if path is None:
        raise DataError(f"{data} has no {file}, which this recipe trains on: give --data the folder that holds it")
    with np.load(path) as arrays:
        return dict(arrays)


def _tracer(arrays: dict[str, Array]) -> Callable[[int, bool], Glyph]:
    def scan(index: int, thinned: bool) -> Glyph:
        return from_scan(arrays["images"][index], thinned)

    def pen(index: int, thinned: bool) -> Glyph:
        first, last = arrays["sample_start"][index : index + 2]
        starts = arrays["stroke_start"][first : last + 1]
        return from_strokes(np.split(arrays["points"][: starts[-1]], starts[:-1])[1:])

    return scan if "images" in arrays else pen
