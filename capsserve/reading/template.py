"""Named regions of a page, each read as a field of its own."""

import base64
import binascii
import json
import os
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    StrictFloat,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from capsserve.errors import UsageError
from capsserve.images.files import image_format, open_image, read_file
from capsserve.images.notices import PictureError
from capsserve.images.settings import MAX_ROW_DIGITS, Limits
from capsserve.json_limits import check_json_size
from capsserve.schema import Schema, first_problem

from .decisions import Digits

FORMAT_VERSION = 1
MAX_REGIONS = 400
_MAX_BYTES = 2 * Limits().max_bytes  # Room for a reference inside it.
_INLINE = "data:"
_DATE_FORMAT = re.compile(r"[./\-:, ]*".join(["%([dmYy])"] * 3) + r"\.?")


class Region(Schema):
    name: str = Field(min_length=1, max_length=100)
    box: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt]  # x, y, width, height.
    digits: Digits = "row"
    length: int | None = Field(default=None, ge=1, le=MAX_ROW_DIGITS)  # How many digits the field should hold.
    type: Literal["integer", "decimal", "date"] | None = None
    format: str | None = Field(default=None, max_length=20)  # Of a date, as for strptime.
    decimal_mark: Literal[".", ","] | None = None
    min: StrictInt | StrictFloat | date | None = None
    max: StrictInt | StrictFloat | date | None = None

    @property
    def date_format(self) -> str:
        return self.format or "%Y-%m-%d"

    @model_validator(mode="before")
    @classmethod
    def _a_type_implies_number(cls, keys: object) -> object:
        return {"digits": "number", **keys} if isinstance(keys, Mapping) and keys.get("type") else keys

    @field_validator("digits", mode="before")
    @classmethod
    def _counts_may_be_quoted(cls, digits: object) -> object:
        return int(str(digits)) if digits in ("1", "2") else digits

    @field_validator("box", mode="before")
    @classmethod
    def _fractions_are_rounded(cls, box: object) -> object:
        return _rounded(box)

    @field_validator("box")
    @classmethod
    def _box_is_on_a_page(cls, box: tuple[int, ...]) -> tuple[int, ...]:
        if any(side > 10**6 for side in box):
            raise ValueError("no picture is that large")
        return box

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        is_date, bounds = self.type == "date", [bound for bound in (self.min, self.max) if bound is not None]
        if self.type and self.digits != "number":
            raise ValueError(f"a field of type {self.type} is read as a number: leave digits out")
        if not self.type and (bounds or self.decimal_mark):
            raise ValueError("min, max and decimal_mark need a type: integer, decimal or date")
        if self.format is not None and not is_date:
            raise ValueError("format is for the type date")
        parts = _DATE_FORMAT.fullmatch(self.date_format)
        if not parts or sorted("".join(parts.groups()).lower()) != ["d", "m", "y"]:
            raise ValueError(f"format is {self.format!r}: give %d, %m and %Y or %y once each, as in %d/%m/%Y")
        if any(isinstance(bound, date) != is_date for bound in bounds):
            raise ValueError("min and max must be numbers, or for a date in the form 2026-01-31")
        if bounds != sorted(bounds):
            raise ValueError(f"min is {self.min}, above the max of {self.max}")
        return self


class Template(Schema):
    format_version: int = FORMAT_VERSION
    # The width and height of the page on which the boxes were measured. With it they scale to each picture.
    page_size: tuple[PositiveInt, PositiveInt] | None = None
    # A picture of the form, to which pages are aligned. Once the template is loaded it is a data URL, never a path.
    reference: str | None = Field(default=None, repr=False)
    regions: tuple[Region, ...] = Field(min_length=1, max_length=MAX_REGIONS, fail_fast=True)

    @property
    def field_names(self) -> list[str]:
        return [region.name for region in self.regions]

    @field_validator("format_version")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"this release reads version {FORMAT_VERSION}, not {version}: upgrade capsserve")
        return version

    @field_validator("page_size", mode="before")
    @classmethod
    def _fractions_are_rounded(cls, size: object) -> object:
        return _rounded(size)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = self.field_names
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two regions are named {repeated!r}")
        return self


def reference_content(reference: str) -> bytes:
    return base64.b64decode(reference.rpartition(",")[2], validate=True)


def parse_template(
    document: str | bytes | Mapping[str, object], origin: str = "the template", folder: Path | None = None
) -> Template:
    """From JSON text, or from the object that it holds. Only with a `folder` may its reference be a path."""
    if isinstance(document, str | bytes):
        check_json_size(document, origin)
    try:
        template = Template.model_validate(json.loads(document) if isinstance(document, str | bytes) else document)
    except ValidationError as error:
        raise UsageError(f"{origin} is not valid: {first_problem(error)}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{origin} is not JSON: {error}") from None
    if (reference := template.reference) is None:
        return template
    path = folder / reference if folder and not reference.startswith(_INLINE) else None
    try:
        content = read_file(path, Limits()) if path else reference_content(reference)
        if image_format(content) != "PDF":
            open_image(content, Limits())
    except PictureError as error:
        raise UsageError(f"the reference of {origin}{f', {path},' if path else ''} {error}") from None
    except (binascii.Error, ValueError):
        raise UsageError(
            f"the reference of {origin} is not base64: give the picture itself, not a path or a URL"
        ) from None
    return template.model_copy(update={"reference": f"{_INLINE};base64,{base64.b64encode(content).decode()}"})


def read_template(path: str | os.PathLike[str]) -> Template:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read template {os.fspath(path)}: {error.strerror}") from None
    return parse_template(content, f"template {os.fspath(path)}", Path(path).parent)


def _rounded(numbers: object) -> object:
    """Annotation tools give fractions of a pixel."""
    if not isinstance(numbers, list | tuple) or len(numbers) > 4:
        return numbers
    return [round(each) if isinstance(each, float) and abs(each) < 10**9 else each for each in numbers]
