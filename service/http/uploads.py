"""Find the pictures and options in the body of a `/v1/predict` request."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from capsserve.errors import UsageError
from capsserve.images.files import HEADER_BYTES, SIGNATURE_BYTES, image_format
from capsserve.json_limits import check_json_size

from ..inference.admission import Admission
from ..inference.decoding import Upload
from ..protocol.parameters import JSON_GROWTH, Parameters, from_base64, parse_json, validate

_MAX_OPTION_BYTES = 2**16  # But a template, which may carry a picture.
_MAX_NAME = 255


class PredictOptions(Parameters):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, description="One of the loaded models. Default: the first.")
    format: Literal["json", "csv", "xlsx"] = Field(
        "json", description="Or a spreadsheet, as `capsserve score` writes it."
    )
    tables: bool = Field(
        False, description="In a spreadsheet, a line for each row of each table, and not for each page."
    )
    poses: bool = Field(False, description="Add each class's pose.")
    reconstructions: bool = Field(False, description="Add each digit, redrawn alone.")
    uncertainty: bool = Field(False, description="Add how far the answer moves between draws of the routing.")
    crop: bool = Field(False, description="Add what the model saw.")


class JsonPictures(BaseModel):
    image: str | None = Field(None, description="One image file in base64.")
    images: list[str] = Field([], description="Several image files in base64.", fail_fast=True)


@dataclass
class Contents:
    uploads: list[Upload] = field(default_factory=list)
    options: dict[str, object] = field(default_factory=dict)


_CheckCount = Callable[[int], None]


def choose_parser(body: bytes, content_type: str, admission: Admission) -> tuple[Callable[[], Contents], int]:
    """How to read this body, and the memory that takes. The content decides: curl calls every body a form."""
    if image_format(body[:SIGNATURE_BYTES]) is None:  # A signature further in may be that of a form's first file.
        kind, details = parse_options_header(content_type)
        if kind == b"multipart/form-data":
            growth = JSON_GROWTH if b"template" in body else 2
            return lambda: _Form(admission.check_image_count).parse(body, details.get(b"boundary", b"")), growth * len(
                body
            )
        if body[:1024].lstrip().startswith(b"{") or (body and kind == b"application/json"):
            return lambda: _parse_json(body, admission), JSON_GROWTH * len(body)
    return lambda: Contents([Upload(body)]), 0


def _parse_json(body: bytes, admission: Admission) -> Contents:
    document = parse_json(body, 2 * admission.max_images, admission.max_images)
    if not isinstance(document, dict):
        raise UsageError('the JSON body is not an object: send {"image": BASE64} or {"images": [BASE64, ...]}')
    pictures = validate(JsonPictures, document)
    texts = pictures.images if pictures.image is None else [pictures.image, *pictures.images]
    admission.check_image_count(len(texts))
    options = {key: value for key, value in document.items() if key not in JsonPictures.model_fields}
    return Contents([from_base64(text) for text in texts], options)


class _Form:
    """A field named as an option is one. Every other part is a picture, whatever its field's name."""

    def __init__(self, check_count: _CheckCount) -> None:
        self._check_count = check_count
        self._contents = Contents()
        self._parts = 0
        self._header = [b"", b""]
        self._disposition = b""
        self._chunks: list[bytes] = []
        self._complete = False

    def parse(self, body: bytes, boundary: bytes) -> Contents:
        if not boundary:
            raise UsageError("the multipart Content-Type has no boundary: let your HTTP client write that header")
        with suppress(FormParserError):
            MultipartParser(
                boundary,
                {
                    "on_header_field": lambda data, start, end: self._add_to_header(0, data[start:end]),
                    "on_header_value": lambda data, start, end: self._add_to_header(1, data[start:end]),
                    "on_header_end": self._end_header,
                    "on_part_data": lambda data, start, end: self._chunks.append(data[start:end]),
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            ).write(body)
        if not self._complete:
            raise UsageError("the multipart body is cut short or does not match its boundary")
        # The parser's callbacks form a cycle with this object, which must not keep the pictures alive.
        contents, self._contents = self._contents, Contents()
        return contents

    def _add_to_header(self, side: int, text: bytes) -> None:
        self._header[side] += text

    def _end_header(self) -> None:
        if self._header[0].lower() == b"content-disposition":
            self._disposition = self._header[1]
        self._header = [b"", b""]

    def _end_part(self) -> None:
        self._parts += 1
        self._check_count(self._parts - len(PredictOptions.model_fields))
        details = parse_options_header(self._disposition)[1]
        content, self._chunks, self._disposition = b"".join(self._chunks), [], b""
        key = details.get(b"name", b"").decode(errors="replace")
        name = details.get(b"filename", b"").decode(errors="replace")[:_MAX_NAME]
        if key in PredictOptions.model_fields:
            if len(content) > _MAX_OPTION_BYTES and not (key == "template" and content.lstrip().startswith(b"{")):
                raise UsageError(f"form field {key} is an option, and too long for one: give a picture another name")
            if content:
                self._contents.options[key] = _form_value(content, key)
        elif name or image_format(content[:HEADER_BYTES]):
            self._contents.uploads.append(Upload(content, name or None))
        elif content:
            problem = f"in form field {key!r} is text: attach the file itself, as the server opens no URL or path"
            self._contents.uploads.append(Upload(b"", problem=problem))

    def _end(self) -> None:
        self._complete = True


def _form_value(content: bytes, key: str) -> object:
    """BentoML's client sends JSON where curl and browsers send plain text."""
    check_json_size(content, f"form field {key}")
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return content.decode(errors="replace")
