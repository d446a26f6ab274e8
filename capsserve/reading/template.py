"""Named regions of a page, each read as a field of its own."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, field_validator, model_validator

from capsserve.errors import UsageError
from capsserve.images.settings import MAX_ROW_DIGITS
from capsserve.schema import Schema, first_problem

from .decisions import Digits

FORMAT_VERSION = 1
MAX_REGIONS = 100
_MAX_BYTES = 2**20


class Region(Schema):
    name: str = Field(min_length=1, max_length=100)
    box: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt]  # x, y, width, height.
    digits: Digits = "row"
    length: int | None = Field(None, ge=1, le=MAX_ROW_DIGITS)  # How many digits the field should hold.

    @field_validator("digits", mode="before")
    @classmethod
    def _counts_may_be_quoted(cls, digits: object) -> object:
        return int(str(digits)) if digits in ("1", "2") else digits

    @field_validator("box")
    @classmethod
    def _box_is_on_a_page(cls, box: tuple[int, ...]) -> tuple[int, ...]:
        if max(box) > 10**6:
            raise ValueError("no picture is that large")
        return box


class Template(Schema):
    format_version: int = FORMAT_VERSION
    # The width and height of the page on which the boxes were measured. With it they scale to each picture.
    page_size: tuple[PositiveInt, PositiveInt] | None = None
    regions: tuple[Region, ...] = Field(min_length=1, max_length=MAX_REGIONS)

    @field_validator("format_version")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"this release reads version {FORMAT_VERSION}, not {version}: upgrade capsserve")
        return version

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [region.name for region in self.regions]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two regions are named {repeated!r}")
        return self


def parse_template(document: str | bytes | Mapping[str, object], origin: str = "the template") -> Template:
    """From JSON text, or from the object that it holds."""
    try:
        return Template.model_validate(json.loads(document) if isinstance(document, str | bytes) else document)
    except ValidationError as error:
        raise UsageError(f"{origin} is not valid: {first_problem(error)}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{origin} is not JSON: {error}") from None


def read_template(path: str | os.PathLike[str]) -> Template:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read template {os.fspath(path)}: {error.strerror}") from None
    return parse_template(content, f"template {os.fspath(path)}")
