"""Tell whether a folder's pictures are writing, which is cut out, or something else, which is scaled whole."""

from pathlib import Path

import cv2
import numpy as np

import capsserve
from capsserve.bundle.manifest import Manifest
from capsserve.evaluation.datasets import find_idx_folder
from capsserve.evaluation.folders import class_files
from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError, unforeseen_errors
from capsserve.images.planes import Array
from capsserve.images.settings import Limits

from ..config.recipe import ImageData, Recipe

_SAMPLE = 60
_SIDE = 96
_WIDEST_STROKE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (19, 19))
_EDGE = np.ones((9, 9), np.uint8)
# Of the strokes' contrast. The median is under 0.1 for photos of writing, and over 0.5 for photos of things.
_MOST_EDGE_ON_PAPER = 0.3
_SURE = 0.9


def needs_whole_pictures(recipe: Recipe, base: Manifest | None, path: Path | None) -> bool:
    """False where the recipe, the starting model or the kind of data settles the preparation."""
    if recipe.preparation or (base and base.preparation.method == "resize") or path is None:
        return False
    settings, folder = recipe.data, path.expanduser()
    if not isinstance(settings, ImageData) or settings.keep_classes or settings.dataset == "smallnorb":
        return False
    holds_arrays = find_idx_folder(folder) or find_idx_folder(folder, "fashion-mnist") or any(folder.glob("*.npz"))
    return folder.is_dir() and not holds_arrays and not _shows_writing(folder)


def _shows_writing(folder: Path) -> bool:
    """The finder cannot say: it takes a shirt for a bold digit. Digits as bold as that are told by their reader."""
    files, edges = class_files(folder), dict[Path, float]()
    for file in files[:: len(files) // _SAMPLE + 1]:
        try:
            with unforeseen_errors():
                edges[file] = _edges_without_strokes(Decoded(file, Limits()).view(_SIDE, grey=True))
        except PictureError:
            continue  # It is reported when the data is read.
    if not edges or np.median(list(edges.values())) <= _MOST_EDGE_ON_PAPER:
        return True
    answers = capsserve.load("digits", device="cpu", precision="fp32").predict(list(edges))
    return sum(bool(each.digits) and (each.confidence or 0) >= _SURE for each in answers) > len(answers) / 2


def _edges_without_strokes(grey: Array) -> float:
    """Take the strokes from writing, dark or light, and even paper is left."""
    scale = _SIDE / max(grey.shape)
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    shares = []
    for picture in (grey, 255 - grey):
        paper = cv2.morphologyEx(picture, cv2.MORPH_CLOSE, _WIDEST_STROKE)
        edges = cv2.morphologyEx(paper, cv2.MORPH_GRADIENT, _EDGE)
        shares.append(np.percentile(np.asarray(edges, float), 90) / max(1, np.percentile(paper - picture * 1.0, 99.5)))
    return float(min(shares))
