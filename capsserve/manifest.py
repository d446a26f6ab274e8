"""`model.json`: everything about a model except its weights."""

import re
from typing import Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from .architecture import Architecture
from .calibration import Calibration
from .graphs import Graph
from .images.settings import Preparation
from .schema import Schema

FORMAT_VERSION = 1

# Plain names only: a manifest cannot point outside its folder.
_FILE_NAME = re.compile(r"\w[\w.+-]*")


class Measurement(Schema):
    """An error rate measured on the weights in this bundle."""

    dataset: str
    images: int
    error: float  # The share of images whose whole answer is wrong.
    per_digit_error: float | None = None


class Manifest(Schema):
    format_version: int = FORMAT_VERSION
    name: str = Field(min_length=1)
    description: str = ""
    architecture: Architecture
    parameters: int
    labels: tuple[str, ...]
    digit_counts: tuple[Literal[0, 1, 2], ...]
    preparation: Preparation = Preparation()
    calibration: Calibration = Calibration()
    training: dict[str, JsonValue] = {}
    accuracy: tuple[Measurement, ...] = ()
    graphs: tuple[Graph, ...] = ()
    files: dict[str, str] = {}  # Name to SHA-256.

    @property
    def input_size(self) -> tuple[int, int, int]:
        return self.architecture.input_size

    @field_validator("files")
    @classmethod
    def _names_are_plain(cls, files: dict[str, str]) -> dict[str, str]:
        for name in files:
            if not _FILE_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not a plain file name")
        return files

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        classes = self.architecture.classes
        if len(self.labels) != classes:
            raise ValueError(f"there are {len(self.labels)} labels for {classes} classes")
        if not 1 <= max(self.digit_counts, default=0) <= classes:
            raise ValueError(f"digit_counts {list(self.digit_counts)} does not suit {classes} classes")
        return self
