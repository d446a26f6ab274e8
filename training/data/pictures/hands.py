"""Everyone who writes for a split of the data: MNIST's and USPS's writers, generated pens, and fonts."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from capsserve.evaluation.datasets import DataError, read_idx_set
from capsserve.images.planes import Array, bounds, rescale

from . import strokes
from .fonts import draw_character, find_fonts
from .settings import PictureData

# Characters that nobody would take for a digit. Lookalikes such as O, l, S and g are left out.
_NOT_DIGITS = "EFHKMNRWXkmnwx#%*+=@"
_DIGITS = (*range(10), 1, 1, 7)  # MNIST has hardly a 1 with an upstroke, and its 7s look like one.
_USPS_VALIDATION_SHARE = 0.08


@dataclass(frozen=True)
class Scans:
    images: Array  # uint8 [N, H, W], light on black.
    labels: Array


@dataclass(frozen=True)
class Hands:
    mnist: Scans | None
    usps: Scans
    fonts: list[list[Path]]

    def write(self, height: int, rng: np.random.Generator, mnist_share: float = 0.0) -> tuple[Array, int]:
        """A digit's ink, 0 to 1 and cut to its bounds, and its class."""
        if self.mnist and rng.random() < mnist_share:
            return _enlarge(self.mnist, height, rng)
        choice, digit = rng.random(), int(rng.choice(_DIGITS))
        if choice < 0.25:
            return _enlarge(self.usps, height, rng)
        if choice < 0.42 and self.fonts:
            return self._print(str(digit), height, rng), digit
        return _trim(strokes.draw_digit(digit, height, rng)), digit

    def doodle(self, height: int, rng: np.random.Generator) -> Array:
        """Ink that is no digit."""
        if rng.random() < 0.55 and self.fonts:
            return self._print(_NOT_DIGITS[rng.integers(len(_NOT_DIGITS))], height, rng)
        return _trim(strokes.draw_doodle(height, rng))

    def _print(self, character: str, height: int, rng: np.random.Generator) -> Array:
        family = self.fonts[rng.integers(len(self.fonts))]
        ink = draw_character(family[rng.integers(len(family))], character)
        scale = height / max(ink.shape)
        size = max(2, round(ink.shape[1] * scale * rng.uniform(0.85, 1.15))), max(2, round(ink.shape[0] * scale))
        return cv2.resize(ink, size, interpolation=cv2.INTER_AREA)


def open_hands(settings: PictureData, data: Path) -> tuple[Hands, Hands]:
    """The training and the validation writers. MNIST trains only: the starting weights have seen all of it."""
    path = next(filter(Path.is_file, (data / "usps/train.npz", data / "data/usps/train.npz")), None)
    if path is None:
        raise DataError(f"{data} has no usps/train.npz: give --data the folder that holds mnist/ and usps/")
    with np.load(path) as usps:
        images, labels = usps["images"], usps["labels"]
    held = round(len(labels) * _USPS_VALIDATION_SHARE)
    folder = Path(settings.font_folder)
    return (
        Hands(
            Scans(*read_idx_set(data, "train")),
            Scans(images[:-held], labels[:-held]),
            find_fonts(folder, settings.fonts),
        ),
        Hands(None, Scans(images[-held:], labels[-held:]), find_fonts(folder, settings.validation_fonts)),
    )


def _enlarge(scans: Scans, height: int, rng: np.random.Generator) -> tuple[Array, int]:
    index = rng.integers(len(scans.labels))
    ink = np.pad(scans.images[index] / np.float32(255), 1)
    return _trim(rescale(ink, height / max(bounds(ink > 0)[2:])).clip(0, 1)), int(scans.labels[index])


def _trim(ink: Array) -> Array:
    x, y, width, height = bounds(ink > 0.1)
    return ink[y : y + height, x : x + width]
