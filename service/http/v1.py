"""`/v1/predict` and `/v1/models`."""

from collections.abc import Sequence
from urllib.parse import parse_qsl

import orjson
from pydantic import BaseModel, Field

from capsserve.errors import UsageError
from capsserve.prediction import Prediction
from capsserve.reading.options import ReadOptions

from ..inference.decoding import largest_page_memory
from ..inference.registry import Registry
from ..inference.served import ServedModel, answer_memory, refusing_alone
from ..protocol.parameters import validate
from .asgi import Request, Response, json_response
from .spreadsheets import as_spreadsheet, check_spreadsheet
from .uploads import Contents, PredictOptions, choose_parser

_MOST_QUERY_FIELDS = 100


class Model(BaseModel):
    """A loaded model, and what it offers."""

    name: str
    model_version: str
    model_sha256: str = Field(description="Of its weights file.")
    versions: list[str] = Field(description="Those that are loaded. The last one answers.")
    description: str
    input_size: list[int]
    labels: list[str]
    digit_counts: list[int]
    rows: bool
    reconstructions: bool
    uncertainty: bool
    backend: str
    device: str
    precision: str


async def predict(request: Request, models: Registry) -> Response:
    request.call.accept()
    query, contents = query_of(request), await read_contents(request)
    return await request.while_connected(_answer(request, models, contents, query))


async def list_models(request: Request, models: Registry) -> Response:
    described = [_describe(models.get(name), models.versions(name)).model_dump() for name in models.names]
    return json_response({"models": described, "templates": list(models.templates)})


def query_of(request: Request) -> dict[str, object]:
    if request.query.count(b"&") > _MOST_QUERY_FIELDS:
        raise UsageError(f"the query has more than {_MOST_QUERY_FIELDS} fields: give each option once")
    return dict(parse_qsl(request.query.decode(errors="replace")))


async def read_contents(request: Request) -> Contents:
    body = await request.body()
    return await request.offload.convert(
        *choose_parser(body, request.headers.get("content-type", ""), request.admission)
    )


async def _answer(request: Request, models: Registry, contents: Contents, query: dict[str, object]) -> Response:
    call = request.call
    given = {key: value for key, value in (query | contents.options).items() if value is not None}
    if unknown := next((key for key in given if key not in PredictOptions.model_fields), None):
        raise UsageError(
            f"unknown option {unknown!r}: the options are {', '.join(PredictOptions.model_fields)}; "
            "in JSON, pictures go in image or images"
        )
    wanted = validate(PredictOptions, given)
    model = models.get(wanted.model) if wanted.model else models.default
    model.take(call)
    call.images = len(contents.uploads)
    request.admission.check_image_count(call.images)
    if not call.images:
        raise UsageError('the request holds no picture: send a file as the body, as a form or as {"image": BASE64}')
    options = await wanted.read_options(
        request.admission.limits,
        request.offload,
        models.templates,
        poses=wanted.poses,
        reconstructions=wanted.reconstructions,
        crop=wanted.crop,
        uncertainty=wanted.uncertainty,
    )
    if wanted.format == "json":
        predictions = await model.read_pictures(contents.uploads, options, call)
        return await request.offload.convert(lambda: _respond(model, predictions), answer_memory(predictions))
    kind = wanted.format, wanted.tables, model.manifest, options
    check_spreadsheet(*kind)
    files = await model.split(contents.uploads, options, call)
    predictions, sources = (
        refusing_alone(await model.read_sources(files, options, call)),
        [each for file in files for each in file],
    )
    memory = answer_memory(predictions)
    if wanted.tables and wanted.format == "xlsx":  # Its pages are decoded again, one by one, for their cells of words.
        memory += await request.offload.run(lambda: largest_page_memory(sources, options), waits=True)
    return await request.offload.run(lambda: as_spreadsheet(*kind, sources, predictions), memory)


def _respond(model: ServedModel, predictions: Sequence[Prediction]) -> Response:
    # One at a time: as Python lists, the numbers of a large answer would take five times the memory.
    texts = [orjson.Fragment(orjson.dumps(each.to_dict())) for each in predictions]
    return json_response({**model.identity, "predictions": texts})


def _describe(model: ServedModel, versions: list[str]) -> Model:
    manifest = model.manifest
    return Model(
        name=model.name,
        model_version=model.version,
        model_sha256=model.sha256,
        versions=versions,
        description=manifest.description,
        input_size=list(manifest.input_size),
        labels=list(manifest.labels),
        digit_counts=list(manifest.digit_counts) if manifest.reads_symbols else [],
        rows=model.offers(ReadOptions(digits="row")),
        reconstructions=model.offers(ReadOptions(reconstructions=True)),
        uncertainty=model.offers(ReadOptions(uncertainty=True)),
        backend=model.backend.name,
        device=model.backend.device,
        precision=model.backend.precision,
    )
