"""The `writing` data kind of a recipe."""

from typing import Literal, get_args

from pydantic import PositiveInt

from capsserve.schema import Schema

CollectionName = Literal["mnist", "usps", "swiss", "pendigits", "optdigits", "bhmsds", "letters"]
COLLECTIONS: tuple[CollectionName, ...] = get_args(CollectionName)


class Fonts(Schema):
    font_folder: str = "/usr/share/fonts"
    fonts: tuple[str, ...] = ()  # One file name pattern for each family.
    validation_fonts: tuple[str, ...] = ()
    script_fonts: tuple[str, ...] = ()  # Families that pass for handwriting. Words are written in them.
    ideograph_fonts: tuple[str, ...] = ()  # Families with Chinese characters, which are words too.


class WritingData(Fonts):
    """Generated writing on paper. --data holds `mnist/`, `usps/train.npz` and `hands/NAME.npz`."""

    kind: Literal["writing"] = "writing"
    collections: tuple[CollectionName, ...] = COLLECTIONS
    notary: bool = False  # Also train on the real pages and numbers in `notary/`.
    validation_images: PositiveInt = 2000
