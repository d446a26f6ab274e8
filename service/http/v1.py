"""`/v1/predict` and `/v1/models`."""

from collections.abc import Sequence
from urllib.parse import parse_qsl

import orjson

from capsserve.errors import UsageError
from capsserve.prediction import Prediction
from capsserve.reading.options import ReadOptions

from ..inference.served import ServedModel, answer_memory
from ..protocol.parameters import validate
from .asgi import Request, Response, json_response
from .uploads import Contents, PredictOptions, choose_parser


async def predict(request: Request) -> Response:
    request.call.accept()
    query: dict[str, object] = dict(parse_qsl(request.query.decode(errors="replace")))
    contents = await _read_contents(request)
    return await request.while_connected(_answer(request, contents, query))


async def models(request: Request) -> Response:
    return json_response({"models": [_describe(model) for model in request.engine.models.values()]})


async def _read_contents(request: Request) -> Contents:
    engine = request.engine
    body = await request.body()
    return await engine.offload.convert(
        *choose_parser(body, request.headers.get("content-type", ""), engine.check_image_count)
    )


async def _answer(request: Request, contents: Contents, query: dict[str, object]) -> Response:
    engine, call = request.engine, request.call
    given = {key: value for key, value in (query | contents.options).items() if value is not None}
    if unknown := next((key for key in given if key not in PredictOptions.model_fields), None):
        raise UsageError(
            f"unknown option {unknown!r}: the options are {', '.join(PredictOptions.model_fields)}; "
            "in JSON, pictures go in image or images"
        )
    wanted = validate(PredictOptions, given)
    model = engine.model(wanted.model) if wanted.model else engine.default_model
    call.model, call.images = model.name, len(contents.uploads)
    engine.check_image_count(call.images)
    if not call.images:
        raise UsageError('the request holds no picture: send a file as the body, as a form or as {"image": BASE64}')
    options = wanted.read_options(
        engine.limits,
        poses=wanted.poses,
        reconstructions=wanted.reconstructions,
        crop=wanted.crop,
        uncertainty=wanted.uncertainty,
    )
    predictions = await model.read_pictures(contents.uploads, options)
    return await engine.offload.convert(lambda: _respond(model, predictions), answer_memory(predictions))


def _respond(model: ServedModel, predictions: Sequence[Prediction]) -> Response:
    # One at a time: as Python lists, the numbers of a large answer would take five times the memory.
    texts = [orjson.Fragment(orjson.dumps(each.to_dict())) for each in predictions]
    return json_response({"model": model.name, "predictions": texts})


def _describe(model: ServedModel) -> dict[str, object]:
    manifest = model.manifest
    return {
        "name": model.name,
        "description": manifest.description,
        "input_size": manifest.input_size,
        "labels": manifest.labels,
        "digit_counts": manifest.digit_counts if manifest.reads_symbols else [],
        "rows": model.offers(ReadOptions(digits="row")),
        "reconstructions": model.offers(ReadOptions(reconstructions=True)),
        "uncertainty": model.offers(ReadOptions(uncertainty=True)),
        "backend": model.backend.name,
        "device": model.backend.device,
    }
