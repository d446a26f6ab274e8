"""The `writing` data kind of a recipe."""

from typing import Literal

from pydantic import PositiveInt

from capsserve.schema import Schema

CollectionName = Literal["mnist", "usps", "swiss", "pendigits", "optdigits", "bhmsds", "letters"]


class WritingData(Schema):
    """Generated writing on paper. --data holds `mnist/`, `usps/train.npz` and `hands/NAME.npz`."""

    kind: Literal["writing"] = "writing"
    collections: tuple[CollectionName, ...] = ("mnist", "usps", "swiss", "pendigits", "optdigits", "bhmsds", "letters")
    validation_images: PositiveInt = 2000
    font_folder: str = "/usr/share/fonts"
    fonts: tuple[str, ...] = ()  # One file name pattern for each family.
    validation_fonts: tuple[str, ...] = ()
