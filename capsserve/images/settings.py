"""What steers picture preparation."""

from dataclasses import dataclass
from typing import Literal

MAX_ROW_DIGITS = 64


@dataclass(frozen=True)
class Preparation:
    """How a model wants its pictures; stored in its manifest.

    `ink` finds the writing and draws it as MNIST does. `resize` scales the whole picture, for other kinds of image.
    """

    method: Literal["ink", "resize"] = "ink"
    digit_size: float = 20.0  # The longer side of the writing, in input pixels.
    stroke_width: float = 2.0  # Thinner strokes are widened to this, in input pixels.


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 32 * 2**20
    max_pixels: int = 120_000_000
