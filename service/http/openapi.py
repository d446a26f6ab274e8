"""Descriptions of the HTTP API: OpenAPI, and the schema that BentoML's client reads."""

import dataclasses
import functools
from collections.abc import Sequence
from types import GenericAlias
from typing import Any, cast, get_args

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import models_json_schema

from capsserve import __version__
from capsserve.prediction import Prediction

from ..protocol import v2
from ..protocol.parameters import DIGITS_NAMES
from . import reference
from .review import ReviewOptions
from .spreadsheets import MEDIA_TYPES, Workbook
from .uploads import JsonPictures, PredictOptions
from .v1 import Model
from .v2 import IndexRequest, InferenceRequest

_Json = dict[str, Any]

_REFUSALS = {
    "400": "The request, or its only picture, cannot be read.",
    "401": "The API key is missing or wrong.",
    "404": "No such model is loaded.",
    "408": "The upload stalled.",
    "413": "Too many bytes, pixels or images, or too large an answer.",
    "415": "The Content-Encoding is unknown.",
    "429": "Overloaded: try again after Retry-After seconds.",
    "503": "Shutting down: try again.",
}

_STRING = {"type": "string"}
_INTEGER = {"type": "integer"}
_BOOLEAN = {"type": "boolean"}
_FILE = {"type": "string", "format": "binary"}
_STATISTICS = {"type": "object", "required": ["model_stats"], "properties": {"model_stats": {"type": "array"}}}


def describe_api(models: Sequence[str], has_key: bool, versions: Sequence[str] = ("1",)) -> _Json:
    described = JsonPictures, InferenceRequest, IndexRequest, Model, Workbook, _prediction_model()
    _, schemas = models_json_schema(
        [(each, "validation") for each in described], ref_template="#/components/schemas/{model}"
    )
    keys = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "capsserve",
            "version": __version__,
            "description": "Reads handwritten numbers, tables and forms. /v2 is the Open Inference Protocol.",
        },
        "security": [{name: []} for name in keys if has_key],
        "paths": _v1_paths(models) | _v2_paths(models, versions) | _operator_paths(),
        "x-examples": {
            kind: {"description": about, "value": value} for kind, (about, value) in reference.EXAMPLES.items()
        },
        "x-codes": {
            "warnings": reference.WARNINGS,
            "picture_errors": reference.PICTURE_ERRORS,
            "request_errors": reference.REQUEST_ERRORS,
        },
        "components": {"schemas": schemas["$defs"] | _other_schemas(), "securitySchemes": keys},
    }


def describe_for_bentoml_client() -> _Json:
    """The schema for BentoML's client.

    `images` is a file only in this description, which makes the client upload. The server fetches nothing.
    """
    images = _array({"type": "file", "format": "binary"})
    route = {
        "name": "predict",
        "route": "/v1/predict",
        "doc": "Read the digits in image files.",
        "batchable": False,
        "input": _object({"images": images}, PredictOptions.model_json_schema()["properties"]),
        "output": {"type": "object"},
    }
    return {"name": "capsserve", "type": "service", "routes": [route]}


def _v1_paths(models: Sequence[str]) -> _Json:
    options = PredictOptions.model_json_schema()["properties"]
    choices = {
        "model": _STRING | {"enum": list(models)},
        "digits": _STRING | {"enum": list(DIGITS_NAMES), "default": "auto"},
        "template": _STRING | {"examples": ['{"regions": [{"name": "year", "box": [0, 0, 400, 100]}]}']},
    }
    query = [
        {"name": name, "in": "query", "description": each["description"], "schema": choices.get(name, _not_null(each))}
        for name, each in options.items()
    ]
    bodies = {
        "application/octet-stream": _FILE,
        "multipart/form-data": _object({"images": _array(_FILE)}),
        "application/json": _ref("JsonPictures"),
    }
    answer = _object(
        {"model": _STRING, "model_version": _STRING, "model_sha256": _STRING, "predictions": _array(_ref("Prediction"))}
    )
    predict = _operation("predict", "Read the numbers in pictures and PDFs", answer, "Error", *_REFUSALS)
    files = {kind: {"schema": _FILE} for kind in MEDIA_TYPES.values()}
    predict["responses"]["200"]["content"] |= files
    listing = _object({"models": _array(_ref("Model")), "templates": _array(_STRING)})
    template = _object({"page_size": _array(_INTEGER), "regions": _array({"type": "object"}), "reference": _STRING})
    refusals = [status for status in _REFUSALS if status != "404"]
    draft = _operation("draftTemplate", "Find the empty boxes on a blank form", template, "Error", *refusals)
    pages = _object({"page_count": _INTEGER, "pages": _array({"type": "object"})})
    review = _operation(
        "reviewPages", "For the page: some pages of one file, with their pictures", pages, "Error", *_REFUSALS
    )
    review["parameters"] = [
        {"name": name, "in": "query", "description": each["description"], "schema": each}
        for name, each in ReviewOptions.model_json_schema()["properties"].items()
    ]
    workbook = _operation("writeWorkbook", "For the page: cells as an Excel workbook", _FILE, "Error", *refusals)
    workbook["responses"]["200"]["content"] = {MEDIA_TYPES["xlsx"]: {"schema": _FILE}}
    return {
        "/v1/predict": {"post": predict | {"parameters": query, "requestBody": _body(bodies)}},
        "/v1/review": {
            "post": review
            | {"requestBody": _body({"multipart/form-data": _object({"image": _FILE}, {"template": _STRING})})}
        },
        "/v1/workbook": {"post": workbook | {"requestBody": _body({"application/json": _ref("Workbook")})}},
        "/v1/template": {"post": draft | {"requestBody": _body({"application/octet-stream": _FILE})}},
        "/v1/models": {"get": _operation("listModels", "The loaded models", listing, "Error", "401")},
    }


def _v2_paths(models: Sequence[str], versions: Sequence[str]) -> _Json:
    server = _object({"name": _STRING, "version": _STRING, "extensions": _array(_STRING)})
    index = _array(_object({"name": _STRING, "version": _STRING, "state": _STRING, "reason": _STRING}))
    listing = _operation("repositoryIndex", "Every version and its state", index, "V2Error", "400", "401", "413", "415")
    listing["requestBody"] = _body({"application/json": _ref("IndexRequest")}) | {"required": False}
    paths = {
        "/v2": {"get": _operation("serverMetadata", "The server's name and extensions", server, "V2Error", "401")},
        "/v2/health/live": {"get": _probe("serverLive", "live")},
        "/v2/health/ready": {"get": _probe("serverReady", "ready")},
        "/v2/repository/index": {"post": listing},
        "/v2/models/stats": {"get": _operation("statistics", "Triton's statistics", _STATISTICS, "V2Error", "401")},
    }
    named = [_path_parameter("model", models)]
    versioned = [*named, _path_parameter("version", versions)]
    for prefix, parameters, suffix in [("", named, ""), ("/versions/{version}", versioned, "OfVersion")]:
        for action, item in _v2_model_operations(suffix).items():
            paths[f"/v2/models/{{model}}{prefix}{action}"] = item | {"parameters": parameters}
    return paths


def _v2_model_operations(suffix: str) -> _Json:
    def lookup(name: str, summary: str, answer: _Json) -> _Json:
        return _operation(name + suffix, summary, answer, "V2Error", "401", "404")

    tensors = _array(_ref("Tensor"))
    metadata = _object(
        {"name": _STRING, "versions": _array(_STRING), "platform": _STRING, "inputs": tensors, "outputs": tensors}
    )
    readiness = _object({"name": _STRING, "ready": _BOOLEAN})
    ready = lookup("modelReady", "Whether the model is ready", readiness)
    ready["responses"]["503"] = _response("Shutting down.", readiness)
    answer = _object(
        {"model_name": _STRING, "model_version": _STRING, "outputs": tensors},
        {"id": _STRING, "parameters": {"type": "object"}},
    )
    infer = _operation(f"modelInfer{suffix}", "Run the model on a tensor or on files", answer, "V2Error", *_REFUSALS)
    infer["description"] = "With binary tensors, Inference-Header-Content-Length says where the JSON ends."
    infer["responses"]["200"]["content"]["application/octet-stream"] = {"schema": _FILE}
    infer["requestBody"] = _body({"application/json": _ref("InferenceRequest")})
    example = {"name": "image", "datatype": v2.INPUT_TYPES["image"], "shape": [1, 1, 2, 2], "data": [0, 1, 0, 1]}
    infer["requestBody"]["content"]["application/json"]["example"] = {"inputs": [example]}
    return {
        "": {"get": lookup("modelMetadata", "The model's inputs and outputs", metadata)},
        "/config": {"get": lookup("modelConfig", "The same, in Triton's form", {"type": "object"})},
        "/ready": {"get": ready},
        "/stats": {"get": lookup("modelStatistics", "Triton's statistics of the model", _STATISTICS)},
        "/infer": {"post": infer},
    }


def _operator_paths() -> _Json:
    metrics = _operation("metrics", "Prometheus metrics", _STRING, "Error", "401")
    metrics["responses"]["200"]["content"] = {"text/plain": {"schema": _STRING}}
    return {
        "/livez": {"get": _probe("live", "live")},
        "/readyz": {"get": _probe("ready", "ready")},
        "/metrics": {"get": metrics},
    }


@functools.cache
def _prediction_model() -> type[BaseModel]:
    """The shape of `Prediction.to_dict`, from the fields of the dataclass."""
    fields: dict[str, Any] = {}
    for each in dataclasses.fields(Prediction):
        kind: Any = each.type
        if not each.metadata.get("always") and each.name != "value":
            kind, _ = get_args(kind)  # It is absent where Python has None.
        if axes := each.metadata.get("axes"):
            kind = functools.reduce(lambda inner, _: GenericAlias(list, inner), range(axes), cast(Any, float))
        default: dict[str, Any] = {} if each.metadata.get("always") else {"default_factory": dict}
        fields[each.name] = kind, Field(description=each.metadata["description"], **default)
    return create_model("Prediction", **fields)


def _other_schemas() -> _Json:
    return {
        "Error": _object({"error": _ref("Notice")}),
        "V2Error": _object({"error": _STRING}),
        "Tensor": _object(
            {"name": _STRING, "datatype": _STRING, "shape": _array(_INTEGER)},
            {"data": {"type": "array"}, "parameters": {"type": "object"}},
        ),
    }


def _operation(name: str, summary: str, answer: _Json, error: str, *refusals: str) -> _Json:
    responses = {status: _response(_REFUSALS[status], _ref(error)) for status in refusals}
    return {"operationId": name, "summary": summary, "responses": {"200": _response("Done.", answer), **responses}}


def _probe(name: str, state: str) -> _Json:
    answer = _object({state: _BOOLEAN})
    responses = {"200": _response("Yes.", answer), "503": _response("No.", answer)}
    return {"operationId": name, "summary": f"Whether the server is {state}", "security": [], "responses": responses}


def _path_parameter(name: str, choices: Sequence[str]) -> _Json:
    return {"name": name, "in": "path", "required": True, "schema": _STRING | {"enum": list(choices)}}


def _body(schemas: _Json) -> _Json:
    return {"required": True, "content": {kind: {"schema": schema} for kind, schema in schemas.items()}}


def _response(description: str, schema: _Json) -> _Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _object(required: _Json, optional: _Json | None = None) -> _Json:
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


def _array(items: _Json) -> _Json:
    return {"type": "array", "items": items}


def _not_null(schema: _Json) -> Any:
    """A query leaves a value out where JSON would give null."""
    return schema.get("anyOf", [schema])[0]


def _ref(name: str) -> _Json:
    return {"$ref": f"#/components/schemas/{name}"}
