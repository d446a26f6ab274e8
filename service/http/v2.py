"""The Open Inference Protocol over REST, with JSON or binary tensors."""

from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, Field, StrictInt

from capsserve.errors import UsageError
from capsserve.tensors import Floats

from ..inference.decoding import Upload
from ..inference.registry import Registry
from ..inference.served import ServedModel
from ..protocol import v2
from ..protocol.parameters import JSON_GROWTH, from_base64, parse_json, validate
from ..protocol.statistics import model_statistics
from ..protocol.v2_outputs import OUTPUT_TYPES, Tensor
from .asgi import Request, Response, json_response

_JSON_LENGTH = "inference-header-content-length"


class InputTensor(BaseModel):
    name: str = Field(examples=list(v2.INPUT_TYPES))
    datatype: str = Field(examples=list(v2.INPUT_TYPES.values()))
    shape: list[StrictInt] = Field(max_length=8, fail_fast=True)
    data: list[Any] | None = Field(None, description="Flat or nested. Files are in base64.")
    parameters: dict[str, Any] | None = None


class RequestedOutput(BaseModel):
    name: str = Field(examples=list(OUTPUT_TYPES))
    parameters: dict[str, Any] | None = None


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] | None = Field(None, description="digits, pages, raw, min_confidence and template.")
    inputs: list[InputTensor] = Field(max_length=8, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(None, max_length=64, fail_fast=True)


class IndexRequest(BaseModel):
    ready: bool = Field(False, description="List only the versions that serve.")


async def server_metadata(request: Request, models: Registry) -> Response:
    return json_response(v2.SERVER_METADATA)


async def model_metadata(request: Request, models: Registry) -> Response:
    model = _model(request, models)
    return json_response(v2.model_metadata(model, models.versions(model.name)))


async def model_config(request: Request, models: Registry) -> Response:
    return json_response(v2.model_config(_model(request, models)))


async def model_ready(request: Request, models: Registry) -> Response:
    ready = request.admission.ready
    return json_response({"name": _model(request, models).name, "ready": ready}, 200 if ready else 503)


async def repository_index(request: Request, models: Registry) -> Response:
    body = await request.body()
    wanted = await request.offload.convert(lambda: validate(IndexRequest, parse_json(body or b"{}")), len(body))
    return json_response(v2.repository_index(models, request.admission.ready, wanted.ready))


async def statistics(request: Request, models: Registry) -> Response:
    name, version = (request.path_values.get(key, "") for key in ("model", "version"))
    return json_response(await request.offload.run(lambda: model_statistics(models, name, version)))


async def infer(request: Request, models: Registry) -> Response:
    call = request.call
    model = _model(request, models)
    model.take(call)
    call.accept()
    inference, binary = await _read(request, model)
    tensors = await request.while_connected(v2.infer(call, inference, models, request.offload))
    return await request.offload.convert(
        lambda: _respond(inference, tensors, binary), len(inference.content) * model.image_bytes
    )


def _model(request: Request, models: Registry) -> ServedModel:
    return models.get(request.path_values["model"], request.path_values.get("version", ""))


async def _read(request: Request, model: ServedModel) -> tuple[v2.Inference, set[str]]:
    """The request, and the outputs that it wants in binary."""
    body = await request.body()
    length = request.headers.get(_JSON_LENGTH, str(len(body)))
    if not (length.isascii() and length.isdigit() and len(length) < 12 and int(length) <= len(body)):
        raise UsageError(f"Inference-Header-Content-Length is {length!r}: give the length of the body's JSON part")
    split, (channels, rows, columns) = int(length), model.manifest.input_size
    numbers = request.admission.max_images * (channels * rows * columns if model.manifest.reads_symbols else 2)
    lists = request.admission.max_images * (1 + channels + channels * rows)

    def parse() -> tuple[v2.Inference, set[str]]:
        document = validate(InferenceRequest, parse_json(body[:split], numbers, lists))
        parameters, requested = document.parameters or {}, document.outputs or []
        content = _content(v2.only_input(request.admission, document.inputs), body[split:], parameters)
        outputs = v2.chosen_outputs(requested)
        binary = {name: parameters.get("binary_data_output") for name in outputs}
        binary |= {each.name: (each.parameters or {}).get("binary_data", binary[each.name]) for each in requested}
        inference = v2.Inference(document.id or "", model, content, parameters, outputs)
        return inference, {name for name, wanted in binary.items() if wanted}

    return await request.offload.convert(parse, JSON_GROWTH * split + 2 * (len(body) - split))


def _content(tensor: InputTensor, raw: bytes, parameters: dict[str, Any]) -> Floats | list[Upload]:
    size = (tensor.parameters or {}).get("binary_data_size")
    if size is not None or raw:
        if size != len(raw) or tensor.data is not None:
            raise UsageError(
                f"{len(raw)} bytes follow the JSON: the input must give that as binary_data_size, and hold no data"
            )
        content = v2.from_raw(tensor.name, tensor.shape, raw)
        content_types = (each.get("content_type") for each in (tensor.parameters or {}, parameters))
        return v2.decoded_files(content, *content_types) if isinstance(content, list) else content
    if tensor.data is None:
        raise UsageError(f"input {tensor.name} has neither data nor binary_data_size")
    if tensor.name == "encoded":
        v2.check_count(tensor.shape, len(tensor.data))
        texts = [each[0] if isinstance(each, list) and len(each) == 1 else each for each in tensor.data]
        if not all(isinstance(text, str) for text in texts):
            raise UsageError("the data of input encoded must be strings: give each file in base64")
        return [from_base64(text) for text in texts]
    try:
        with np.errstate(over="ignore"):  # The infinity that results is refused later, by name.
            values = np.array(tensor.data, np.float32)
    except (ValueError, TypeError, MemoryError):
        raise UsageError("the data of input image must be numbers, flat or evenly nested") from None
    v2.check_count(tensor.shape, values.size)
    return values.reshape(tensor.shape)


def _respond(inference: v2.Inference, tensors: dict[str, Tensor], binary: set[str]) -> Response:
    outputs, raws = [], []
    for name, tensor in tensors.items():
        output = v2.describe_output(name, tensor)
        if name in binary:
            raws.append(v2.to_raw(tensor))
            output["parameters"] = {"binary_data_size": len(raws[-1])}
        else:
            output["data"] = [each.decode() for each in tensor] if isinstance(tensor, list) else tensor.ravel()
        outputs.append(output)
    model = inference.model
    document = {
        "model_name": model.name,
        "model_version": model.version,
        "parameters": {"model_sha256": model.sha256},
        "outputs": outputs,
    }
    if inference.id:
        document["id"] = inference.id
    if not raws:
        return json_response(document)
    header = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(b"".join([header, *raws]), 200, "application/octet-stream", {_JSON_LENGTH: str(len(header))})
