"""`model.json`: everything about a model except its weights."""

import re
from typing import Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from capsserve.images.settings import Preparation
from capsserve.reading.alphabet import ALPHABET, DIGITS, STORED_ALPHABETS
from capsserve.reading.calibration import Calibration
from capsserve.schema import Schema

from .architecture import Architecture, FinderArchitecture, LineArchitecture, output_shapes
from .graphs import Graph

FORMAT_VERSION = 1

# Plain names only, also of subfolders: a manifest cannot point outside its folder.
_FILE_NAME = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")
_LEAST_DIGIT_SIZE = 1
_OVERSIZE = 20  # A model of any input size may keep the default preparation, which then shrinks to fit.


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
    # The line reader that reads this model's rows. Without one, `numbers` only locates characters for it to classify.
    line_reader: Literal["numbers"] | None = None
    training: dict[str, JsonValue] = {}
    accuracy: tuple[Measurement, ...] = ()
    graphs: tuple[Graph, ...] = ()
    files: dict[str, str] = {}  # Name to SHA-256.

    @property
    def input_size(self) -> tuple[int, int, int]:
        return self.architecture.input_size

    @property
    def pose_dimensions(self) -> int:
        return self.architecture.pose_dimensions

    @property
    def reconstructs(self) -> bool:
        return bool(self.architecture.decoder)

    @property
    def has_draws(self) -> bool:
        return bool(self.architecture.draws)

    @property
    def reads_lines(self) -> bool:
        """Whether it is a line reader itself."""
        return isinstance(self.architecture, LineArchitecture)

    @property
    def reads_numbers(self) -> bool:
        """Whether, with no option, it takes a picture for numbers. Otherwise it takes it for one of its classes."""
        finds_digits = 1 in self.digit_counts and self.preparation.method in ("crop", "ink")
        return self.reads_lines or (finds_digits and set(DIGITS) <= set(self.labels))

    @property
    def classifies_in_rows(self) -> bool:
        """Whether the line reader only locates characters for it. Renamed classes are the model's own."""
        return not self.reads_lines and not (self.line_reader and self.labels == DIGITS)

    @property
    def reads_symbols(self) -> bool:
        """Whether it gives a score and a pose for each class, for an image as a whole."""
        return not isinstance(self.architecture, LineArchitecture | FinderArchitecture)

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        return output_shapes(self.architecture)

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
        preparation, side = self.preparation, max(self.input_size[1:])
        if not _LEAST_DIGIT_SIZE <= preparation.digit_size <= _OVERSIZE * side:
            raise ValueError(f"preparation.digit_size is {preparation.digit_size:g}, for an input of {side} pixels")
        if not 0 <= preparation.stroke_width <= preparation.digit_size * _OVERSIZE:
            raise ValueError(f"preparation.stroke_width is {preparation.stroke_width:g}, which no digit has room for")
        if (preparation.method in ("line", "tiles")) == self.reads_symbols:
            raise ValueError(f"a {self.architecture.kind} network cannot take the preparation {preparation.method!r}")
        if self.reads_lines and self.labels not in STORED_ALPHABETS:
            raise ValueError(f"a line reader's labels are {' '.join(ALPHABET)}")
        return self
