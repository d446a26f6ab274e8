"""The `pictures` data kind of a recipe."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from capsserve.schema import Schema

from ..synthetic.settings import Fonts


class Mixture(Schema):
    """The weight of each kind of image in a batch."""

    clean_singles: NonNegativeFloat = 30  # As in MNIST.
    clean_pairs: NonNegativeFloat = 38  # As in MultiMNIST.
    worn_singles: NonNegativeFloat = 18  # Rescaled, blurred or binarised, as a picture leaves them.
    worn_pairs: NonNegativeFloat = 15
    worn_neighbours: NonNegativeFloat = 4  # Side by side and often touching, as in a written number.
    pages: NonNegativeFloat = 24  # Generated writing on paper and collected scans, prepared as a user's would be.
    noise: NonNegativeFloat = 2  # Black, white and noisy tensors with no digit.


class PictureData(Fonts):
    """Single digits and pairs. --data holds `mnist/`, `usps/train.npz` and any of `hands/NAME.npz`."""

    kind: Literal["pictures"] = "pictures"
    mixture: Mixture = Mixture()
    twins: float = Field(default=0.0, ge=0, le=0.5)  # The share of pairs of one class. They need the loss "counting".
    letters: float = Field(default=1.0, ge=0, le=1)  # The share that is kept of the pages' letters and other marks.
    glyphs: PositiveInt = 30_000  # Digits of other hands that join MNIST's in singles and pairs.
    pages: PositiveInt = 20_000  # Accepted from stored recipes, without effect: each page is made when it is drawn.
    validation_images: PositiveInt = 3000
