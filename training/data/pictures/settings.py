"""The `pictures` data kind of a recipe."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from capsserve.schema import Schema


class Mixture(Schema):
    """The weight of each kind of image in a batch."""

    clean_singles: NonNegativeFloat = 30  # As in MNIST.
    clean_pairs: NonNegativeFloat = 38  # As in MultiMNIST.
    worn_singles: NonNegativeFloat = 18  # Rescaled, blurred or binarised, as the normaliser leaves them.
    worn_pairs: NonNegativeFloat = 15
    worn_neighbours: NonNegativeFloat = 4  # Side by side and often touching, as in a written number.
    pages: NonNegativeFloat = 24  # Generated photos and scans, and USPS, through the normaliser itself.
    noise: NonNegativeFloat = 2  # Black, white and noisy tensors with no digit.


class PictureData(Schema):
    """MNIST, USPS, generated strokes and fonts. --data holds `mnist/` and `usps/train.npz`."""

    kind: Literal["pictures"] = "pictures"
    mixture: Mixture = Mixture()
    glyphs: PositiveInt = 30_000  # Strokes, fonts and USPS digits that join MNIST in singles and pairs.
    pages: PositiveInt = 20_000
    validation_images: PositiveInt = 3000
    font_folder: str = "/usr/share/fonts"
    fonts: tuple[str, ...] = ()  # One file name pattern for each family.
    validation_fonts: tuple[str, ...] = ()
