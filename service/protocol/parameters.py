"""The options of a request, wherever they come from: a query, a form, a JSON body or v2 parameters."""

import base64
import binascii
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from capsserve.errors import UsageError
from capsserve.images.settings import Limits
from capsserve.json_limits import check_json_size
from capsserve.reading.options import Digits, Pages, ReadOptions, parse_digits
from capsserve.reading.template import Template, parse_template
from capsserve.schema import first_problem

from ..inference.decoding import Upload
from ..inference.offload import Offload
from ..settings import NAME

M = TypeVar("M", bound=BaseModel)

# Parsed JSON can take this many times the memory of its text, as with a long list of small numbers.
JSON_GROWTH = 24

DIGITS_NAMES = [str(choice) for choice in get_args(Digits)]


class Parameters(BaseModel):
    """Others are ignored, because v2 clients add parameters that are meant for other servers."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    digits: StrictInt | str = Field(
        "auto",
        description="Leave it out to read whatever is there. 1 is one digit, and 2 is two on top of each other; "
        "a number such as 42 is read by auto or number, and by row for its digits alone.",
        examples=list(DIGITS_NAMES),
    )
    pages: Pages = Field("auto", description="Of a PDF or a TIFF: one document, an answer for each page, or the first.")
    raw: bool = Field(False, description="Skip preprocessing: the pixels are the model's input.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="Add a low_confidence warning to answers below this."
    )
    template: dict[str, Any] | str | None = Field(
        None, description="Named regions to read: as JSON, or the name of a template that the server loaded."
    )

    async def read_options(
        self, limits: Limits, offload: Offload, loaded: Mapping[str, Template], **extras: bool
    ) -> ReadOptions:
        template = None if self.template is None else await _template(self.template, loaded, offload)
        digits = parse_digits(self.digits)
        return ReadOptions(
            digits,
            self.raw,
            self.min_confidence,
            limits=limits,
            template=template,
            pages=self.pages,
            **extras,
        )


async def _template(given: dict[str, Any] | str, loaded: Mapping[str, Template], offload: Offload) -> Template:
    if isinstance(given, str) and given in loaded:
        return loaded[given]
    if isinstance(given, str) and NAME.fullmatch(given):
        names = ", ".join(loaded) or "none"
        raise UsageError(f"the template is not JSON, nor the name of one that this server loaded: it has {names}")
    # A template may carry a picture, so it is parsed away from the event loop.
    return await offload.run(partial(parse_template, given))


def parse_json(text: bytes, numbers: int = 0, lists: int = 0) -> Any:
    check_json_size(text, "the request", numbers, lists)
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise UsageError(f"the request is not valid JSON: {error}") from None


def validate(model: type[M], document: object) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise UsageError(f"the request is not valid: {first_problem(error)}") from None


def from_base64(text: str | bytes) -> Upload:
    """Decode base64, also URL-safe, with line breaks, without padding or after a `data:` prefix."""
    letters = text.encode() if isinstance(text, str) else text
    if letters.startswith(b"data:"):
        letters = letters.partition(b",")[2]
    letters = letters.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n=")
    try:
        return Upload(base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True))
    except binascii.Error:
        return Upload(b"", problem="is not base64: send the file's content, as the server opens no URL or path")
