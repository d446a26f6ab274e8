"""Named regions of a page, each read as a field of its own."""

import base64
import binascii
import json
import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, cast, get_args

from ..errors import UsageError
from ..images.files import image_format, open_image, read_file
from ..images.notices import PictureError
from ..images.settings import MAX_ROW_DIGITS, Limits
from ..json_limits import check_json_size
from .decisions import Digits
from .json_fields import list_of, object_of, one_of, text, tuple_of, whole

FORMAT_VERSION = 1
MAX_REGIONS = 2000
_MOST_ADDENDS = 4 * MAX_REGIONS
_MAX_BYTES = 2 * Limits().max_bytes  # Room for a reference inside it.
_INLINE = "data:"
_DATE_FORMAT = re.compile(r"[./\-:, ]*".join(["%([dmYy])"] * 3) + r"\.?")
_DATE_PARTS = {"DD": "%d", "MM": "%m", "YYYY": "%Y", "YY": "%y"}
_LARGEST_SIDE = 10**6

FieldType = Literal["integer", "decimal", "date", "checkbox", "table"]
Bound = int | float | date


@dataclass(frozen=True)
class Region:
    name: str
    box: tuple[int, int, int, int]  # x, y, width, height.
    digits: Digits = "number"
    length: int | None = None  # How many digits the field should hold.
    type: FieldType | None = None
    format: str | None = None  # Of a date, as for strptime or as forms print it.
    decimal_mark: Literal[".", ","] | None = None
    min: Bound | None = None
    max: Bound | None = None
    decimals: int | None = None  # How many the field always has.

    def __post_init__(self) -> None:
        is_date, bounds = self.type == "date", [bound for bound in (self.min, self.max) if bound is not None]
        if self.type and self.digits != "number":
            raise ValueError(f"a field of type {self.type} is read as a number: leave digits out")
        if not self.has_value and (bounds or self.decimal_mark):
            raise ValueError("min, max and decimal_mark need a type: integer, decimal or date")
        if self.decimals is not None and self.type != "decimal":
            raise ValueError("decimals is for the type decimal")
        if self.length and self.type and not self.has_value:
            raise ValueError(f"a field of type {self.type} has no length")
        if self.format is not None and not is_date:
            raise ValueError("format is for the type date")
        parts = _DATE_FORMAT.fullmatch(self.date_format)
        if not parts or sorted("".join(parts.groups()).lower()) != ["d", "m", "y"]:
            raise ValueError(
                f"format is {self.format!r}: give the day, the month and the year once each, as in DD/MM/YYYY"
            )
        if any(isinstance(bound, date) != is_date for bound in bounds):
            raise ValueError("min and max must be numbers, or for a date in the form 2026-01-31")
        if bounds != sorted(bounds):
            raise ValueError(f"min is {self.min}, above the max of {self.max}")

    @property
    def has_value(self) -> bool:
        """Whether its text stands for a number or a date."""
        return self.type in ("integer", "decimal", "date")

    @property
    def date_format(self) -> str:
        """As for strptime."""
        return re.sub("(?i)(?<!%)(dd|mm|yyyy|yy)", lambda part: _DATE_PARTS[part[0].upper()], self.format or "%Y-%m-%d")

    def to_json(self) -> dict[str, Any]:
        return _without_defaults(self)


@dataclass(frozen=True)
class Check:
    sum: tuple[str, ...]
    equals: str

    @property
    def names(self) -> tuple[str, ...]:
        return *self.sum, self.equals


@dataclass(frozen=True)
class Template:
    regions: tuple[Region, ...]
    format_version: int = FORMAT_VERSION
    # The width and height of the page on which the boxes were measured. With it they scale to each picture.
    page_size: tuple[int, int] | None = None
    # A picture of the form, to which pages are aligned. Once the template is loaded it is a data URL, never a path.
    reference: str | None = field(default=None, repr=False)
    checks: tuple[Check, ...] = ()

    def __post_init__(self) -> None:
        if repeated := next((name for name, count in Counter(self.field_names).items() if count > 1), None):
            raise ValueError(f"two regions are named {repeated!r}")
        types = {region.name: region.type for region in self.regions}
        if sum(len(check.sum) for check in self.checks) > _MOST_ADDENDS:
            raise ValueError(f"the checks have more than {_MOST_ADDENDS:,} addends between them")
        for index, check in enumerate(self.checks):
            for name, count in Counter(check.names).items():
                if name not in types:
                    raise ValueError(f"checks.{index}: no region is named {name!r}")
                if count > 1 or types[name] not in (None, "integer", "decimal"):
                    cause = "stands in it twice" if count > 1 else f"is of type {types[name]}, which is no number"
                    raise ValueError(f"checks.{index}: {name!r} {cause}")

    @property
    def field_names(self) -> list[str]:
        return [region.name for region in self.regions]

    @property
    def number_names(self) -> list[str]:
        """Of the fields that hold one number."""
        return [region.name for region in self.regions if region.type not in ("checkbox", "table")]

    def to_json(self) -> dict[str, Any]:
        """Without its defaults, so that it stays the same in a release that has added one."""
        checks = {"checks": list(map(_without_defaults, self.checks))} if self.checks else {}
        return _without_defaults(self) | {"regions": [region.to_json() for region in self.regions]} | checks


def _without_defaults(part: Region | Check | Template) -> dict[str, Any]:
    def plain(value: object) -> object:
        return list(value) if isinstance(value, tuple) else value.isoformat() if isinstance(value, date) else value

    return {each.name: plain(value) for each in fields(part) if (value := getattr(part, each.name)) != each.default}


def _bound(value: object) -> Bound:
    if type(value) in (int, date) or (isinstance(value, float) and math.isfinite(value)):
        return cast(Bound, value)
    with suppress(TypeError, ValueError):
        return datetime.strptime(cast(str, value), "%Y-%m-%d").date()
    raise ValueError("give a number, or for a date the form 2026-01-31")


def _version(value: object) -> int:
    if (version := whole(0)(value)) != FORMAT_VERSION:
        raise ValueError(f"this release reads version {FORMAT_VERSION}, not {version}: upgrade capsserve")
    return FORMAT_VERSION


# Annotation tools give fractions of a pixel.
_PLACE, _SIDE = (whole(least, _LARGEST_SIDE, rounding=True) for least in (0, 1))
_REGION_KEYS = {
    "name": text(100),
    "box": tuple_of(_PLACE, _PLACE, _SIDE, _SIDE),
    "digits": one_of(*get_args(Digits)),
    "length": whole(1, MAX_ROW_DIGITS),
    "type": one_of(*get_args(FieldType)),
    "format": text(20),
    "decimal_mark": one_of(".", ","),
    "min": _bound,
    "max": _bound,
    "decimals": whole(0, 10),
}


def parse_region(document: object) -> Region:
    return Region(**object_of(_REGION_KEYS, "name", "box")(document))


def _check(document: object) -> Check:
    return Check(**object_of({"sum": list_of(text(100), MAX_REGIONS), "equals": text(100)}, "sum", "equals")(document))


_TEMPLATE_KEYS = {
    "format_version": _version,
    "page_size": tuple_of(*[whole(1, rounding=True)] * 2),
    "reference": text(),
    "regions": list_of(parse_region, MAX_REGIONS),
    "checks": lambda checks: () if checks == [] else list_of(_check, MAX_REGIONS)(checks),
}


def reference_content(reference: str) -> bytes:
    return base64.b64decode(reference.rpartition(",")[2], validate=True)


def parse_template(
    document: str | bytes | Mapping[str, object], origin: str = "the template", folder: Path | None = None
) -> Template:
    """From JSON text, or from the object that it holds. Only with a `folder` may its reference be a path."""
    if isinstance(document, str | bytes):
        check_json_size(document, origin)
        try:
            document = json.loads(document)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{origin} is not JSON: {error}") from None
    try:
        template = Template(**object_of(_TEMPLATE_KEYS, "regions")(document))
    except ValueError as error:
        raise UsageError(f"{origin} is not valid: {error}") from None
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
    return replace(template, reference=f"{_INLINE};base64,{base64.b64encode(content).decode()}")


def read_template(path: str | os.PathLike[str]) -> Template:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_BYTES)
    except OSError as error:
        raise UsageError(f"cannot read template {os.fspath(path)}: {error.strerror}") from None
    return parse_template(content, f"template {os.fspath(path)}", Path(path).parent)
