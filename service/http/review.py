"""`/v1/review`: some pages of one file, each with its picture and with its answers as a review lists them."""

import base64
import io
from functools import partial

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from capsserve.errors import UsageError
from capsserve.images.decode import Decoded
from capsserve.images.notices import PictureError, unforeseen_errors
from capsserve.prediction import Prediction
from capsserve.reading.options import ReadOptions
from capsserve.reading.sources import Source, pages_of
from capsserve.review.items import Record, items_of
from capsserve.review.upright import UprightPage

from ..errors import Refusal
from ..inference.decoding import is_from_pdf, largest_page_memory
from ..inference.registry import Registry
from ..protocol.parameters import Parameters, validate
from .asgi import Request, Response, json_response
from .uploads import Contents
from .v1 import query_of, read_contents

_SIDE = 1800
_MOST_PAGES = 16  # In one answer, since each has its picture.


class ReviewOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: PositiveInt = Field(1, description="The first page to read.")
    count: PositiveInt = Field(1, description="How many to read. The answer has fewer where a limit says so.")


async def review_pages(request: Request, models: Registry) -> Response:
    request.call.accept()
    wanted = validate(ReviewOptions, query_of(request))
    return await request.while_connected(_answer(request, models, await read_contents(request), wanted))


async def _answer(request: Request, models: Registry, contents: Contents, wanted: ReviewOptions) -> Response:
    if len(contents.uploads) != 1 or contents.options.keys() - {"template", "model"}:
        raise UsageError("send one file, and beside it at most a template and a model")
    model, offload, [upload] = (
        models.get(str(name)) if (name := contents.options.get("model")) else models.default,
        request.offload,
        contents.uploads,
    )
    model.take(request.call)
    options = await validate(Parameters, contents.options).read_options(
        request.admission.limits, offload, models.templates
    )
    options.check(model.manifest)
    sources = await offload.run(partial(pages_of, upload.picture(), options, upload.name), waits=True)
    if isinstance(error := sources[0].picture, PictureError):
        raise Refusal(error.code, error.about(upload.name).message)
    chosen = sources[wanted.start - 1 :][: min(wanted.count, _MOST_PAGES, request.admission.max_images)]
    predictions = await model.read_sources([[source] for source in chosen], options, request.call) if chosen else []
    pages = []
    for source, prediction in zip(chosen, predictions, strict=True):
        memory = await offload.run(partial(largest_page_memory, [source], options), waits=True)
        pages.append(await offload.run(partial(_page, source, prediction, options), memory, waits=is_from_pdf(source)))
    regions = [region.to_json() for region in options.template.regions] if options.template else None
    return json_response({"page_count": len(sources), "regions": regions, "pages": pages})


def _page(source: Source, prediction: Prediction, options: ReadOptions) -> Record:
    """An item's `box` is in the file's own pixels, and `shown` in those of the picture."""
    record = prediction.to_dict()
    found = items_of(record, options.template)
    items, picture, size = [item.to_dict() for item in found.items], None, None
    try:
        with unforeseen_errors():
            if not prediction.error or prediction.error.code == "page_mismatch":
                page = UprightPage.of(Decoded(source.opened(), options.limits), record, _SIDE)
                page.image.save(content := io.BytesIO(), "JPEG", quality=80)
                picture, size = (
                    f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}",
                    page.image.size,
                )
                items = [item | {"shown": item["box"] and page.box(item["box"])} for item in items]
    except PictureError:  # A page that was read in time may be drawn too slowly the second time.
        picture = None
    of_items = {message for item in items for message in item["notes"].values()}
    own = [
        each
        for each in record["warnings"]
        if each["message"].partition(": ")[2] not in of_items and each["message"] not in of_items
    ]
    about = {
        "source": source.name,
        "page": source.page or (1 if is_from_pdf(source) else None),
        "error": record["error"],
    }
    return about | {
        "warnings": own,
        "picture": picture,
        "size": size,
        "items": items,
        "grids": found.grids,
        "sums": found.sums,
    }
