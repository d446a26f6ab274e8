"""The parts of `hands/` that no shipped network trained on, as pictures."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from capsserve.images.planes import Array
from capsserve.training.data.synthetic.sources import TEST_WRITERS, open_collection

UNLIKE_DIGITS = "ACEFHKMNRUVWXY"


def unseen_writers(data: Path, name: str) -> tuple[list[Array], Array]:
    """The test writers' digits. Pen strokes are drawn as on a canvas, with pens of many widths."""
    with np.load(data / f"hands/{name}.npz") as file:
        arrays = dict(file)
    chosen, rng = np.flatnonzero(np.isin(arrays["writers"], TEST_WRITERS)).tolist(), np.random.default_rng(0)
    pictures = [arrays["images"][index] if "images" in arrays else _drawn(arrays, index, rng) for index in chosen]
    return pictures, arrays["labels"][chosen].astype(int)


def unseen_letters(data: Path) -> list[Array]:
    """Handwritten letters that are unlike digits, from the validation part."""
    letters = open_collection("letters", data, "validation")
    assert letters.scans is not None
    return [letters.scans[index] for letter in UNLIKE_DIGITS for index in letters.writers[0][letter]]


def drawn_numbers(data: Path, texts: Sequence[str], writers: Sequence[str] = TEST_WRITERS) -> list[Array]:
    """Each by one writer of the pen tablet, on a pad of 560 pixels. The digits are up to half as high as that."""
    with np.load(data / "hands/pendigits.npz") as file:
        arrays = dict(file)
    rng, pads = np.random.default_rng(0), []
    for text in texts:
        own = arrays["writers"] == rng.choice(np.intersect1d(writers, arrays["writers"]))
        strokes, right = list[Array](), 0.0
        for character in text:
            if character == ".":
                shape = [np.array([(0, 1.0), (0, 1.0)])]
            else:
                shape = _strokes(arrays, rng.choice(np.flatnonzero(own & (arrays["labels"].astype(str) == character))))
                low, high = np.concatenate(shape).min(axis=0), np.concatenate(shape).max(axis=0)
                shape = [(stroke - low) / max((high - low).max(), 1) * (0.8, 1) for stroke in shape]
            strokes += [np.add(stroke, (right, 0)) for stroke in shape]
            right = max(float(stroke[:, 0].max()) for stroke in strokes) + rng.uniform(0.12, 0.35)
        width = max(float(stroke[:, 0].max()) for stroke in strokes)
        scale = min(rng.uniform(200, 300), 520 / width)
        placed = [((stroke - (width / 2, 0.5)) * scale + 280).astype(np.int32) for stroke in strokes]
        pad = np.full((560, 560), 255, np.uint8)
        pads.append(cv2.polylines(pad, placed, False, (0,), int(rng.integers(10, 22)), cv2.LINE_AA))
    return pads


def _strokes(arrays: dict[str, Array], index: int) -> list[Array]:
    first, last = arrays["sample_start"][index : index + 2]
    starts = arrays["stroke_start"][first : last + 1]
    return np.split(arrays["points"][starts[0] : starts[-1]].astype(float), starts[1:-1] - starts[0])


def _drawn(arrays: dict[str, Array], index: int, rng: np.random.Generator) -> Array:
    strokes = _strokes(arrays, index)
    low, high = np.concatenate(strokes).min(axis=0), np.concatenate(strokes).max(axis=0)
    scale = rng.uniform(120, 250) / max((high - low).max(), 1)
    placed = [((stroke - (low + high) / 2) * scale + 140).astype(np.int32) for stroke in strokes]
    return cv2.polylines(np.full((280, 280), 255, np.uint8), placed, False, (0,), int(rng.integers(2, 22)), cv2.LINE_AA)
