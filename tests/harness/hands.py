"""The parts of `hands/` that no shipped network trained on, as pictures."""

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


def _drawn(arrays: dict[str, Array], index: int, rng: np.random.Generator) -> Array:
    first, last = arrays["sample_start"][index : index + 2]
    starts = arrays["stroke_start"][first : last + 1]
    points = arrays["points"][starts[0] : starts[-1]].astype(float)
    low, high = points.min(axis=0), points.max(axis=0)
    points = (points - (low + high) / 2) * rng.uniform(120, 250) / max((high - low).max(), 1) + 140
    strokes = np.split(points.astype(np.int32), starts[1:-1] - starts[0])
    return cv2.polylines(
        np.full((280, 280), 255, np.uint8), strokes, False, (0,), int(rng.integers(2, 22)), cv2.LINE_AA
    )
