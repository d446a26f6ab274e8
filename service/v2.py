"""The Open Inference Protocol (KServe v2), as far as REST and gRPC have it in common."""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from capsserve import __version__
from capsserve.decisions import MAX_DIGITS, NO_DIGIT
from capsserve.errors import UsageError
from capsserve.images.notices import Notice
from capsserve.model import confidence_warnings
from capsserve.options import ReadOptions
from capsserve.prediction import Prediction
from capsserve.tensors import Floats

from .decoding import Upload
from .engine import MODEL_VERSION, Call, Engine
from .parameters import Parameters, validate
from .served import ServedModel

Tensor = NDArray[Any] | list[bytes]

SERVER_METADATA = {
    "name": "capsserve",
    "version": __version__,
    "extensions": ["binary_tensor_data", "model_configuration", "parameters"],
}
INPUT_TYPES = {"image": "FP32", "encoded": "BYTES"}
OUTPUT_TYPES = {
    "digits": "INT32",
    "confidence": "FP32",
    "scores": "FP32",
    "poses": "FP32",
    "error": "BYTES",
    "warnings": "BYTES",
}

_LENGTH = struct.Struct("<I")
# Ignoring these of Triton's would give an answer of another form than the client expects.
_UNSUPPORTED_PARAMETERS = ("classification", "shared_memory_region")


@dataclass(frozen=True)
class Inference:
    """A checked request."""

    id: str
    model: ServedModel
    content: Floats | list[Upload]
    parameters: Mapping[str, object]
    outputs: Sequence[str]


def model_metadata(model: ServedModel) -> dict[str, Any]:
    architecture = model.manifest.architecture
    shapes = {
        "image": model.manifest.input_size,
        "digits": [MAX_DIGITS],
        "scores": [architecture.classes],
        "poses": [architecture.classes, architecture.pose_dimensions],
    }
    inputs, outputs = (
        [{"name": name, "datatype": kind, "shape": [-1, *shapes.get(name, ())]} for name, kind in types.items()]
        for types in (INPUT_TYPES, OUTPUT_TYPES)
    )
    return {
        "name": model.name,
        "versions": [MODEL_VERSION],
        "platform": model.backend.name,
        "inputs": inputs,
        "outputs": outputs,
    }


def model_config(model: ServedModel) -> dict[str, Any]:
    """Triton's form of the metadata, which many of its clients ask for before they infer."""

    def describe(tensor: dict[str, Any]) -> dict[str, Any]:
        kind = "STRING" if tensor["datatype"] == "BYTES" else tensor["datatype"]
        return {"name": tensor["name"], "data_type": f"TYPE_{kind}", "dims": tensor["shape"]}

    metadata = model_metadata(model)
    return {
        "name": model.name,
        "platform": model.backend.name,
        "max_batch_size": 0,  # Which tells clients that `dims` include the batch axis.
        "input": [describe(tensor) | {"optional": True} for tensor in metadata["inputs"]],
        "output": [describe(tensor) for tensor in metadata["outputs"]],
    }


def repository_index(engine: Engine) -> list[dict[str, str]]:
    state = "READY" if engine.ready else "UNAVAILABLE"
    return [{"name": name, "version": MODEL_VERSION, "state": state} for name in engine.models]


def only_input(engine: Engine, inputs: Sequence[Any]) -> Any:
    """Check the description of the request's input, as either transport gives it, before its data is read."""
    if len(inputs) != 1:
        raise UsageError(f"the request has {len(inputs)} inputs: send one, either image (FP32) or encoded (BYTES)")
    tensor = inputs[0]
    name, shape = tensor.name, list(tensor.shape[:8])
    if name not in INPUT_TYPES:
        raise UsageError(f"unknown input {name!r}: send image (FP32) or encoded (BYTES)")
    if tensor.datatype != INPUT_TYPES[name]:
        raise UsageError(f"input {name} has datatype {tensor.datatype!r}: send {INPUT_TYPES[name]}")
    # Clients of Triton and MLServer often give a list of strings the shape [N, 1].
    fits = len(shape) == 4 if name == "image" else bool(shape) and shape[1:] in ([], [1])
    if not fits or not all(0 <= size < 2**20 for size in shape[1:]) or shape[0] < 0:
        raise UsageError(f"input {name} has shape {shape}: expected {'[N, C, H, W]' if name == 'image' else '[N]'}")
    engine.check_image_count(shape[0])
    _refuse_unsupported(tensor.parameters)
    return tensor


def chosen_outputs(outputs: Sequence[Any]) -> list[str]:
    for output in outputs:
        if output.name not in OUTPUT_TYPES:
            raise UsageError(f"unknown output {output.name!r}: choose from {', '.join(OUTPUT_TYPES)}")
        _refuse_unsupported(output.parameters)
    return list(dict.fromkeys(output.name for output in outputs) or OUTPUT_TYPES)


def check_count(shape: Sequence[int], found: int) -> None:
    if found != math.prod(shape):
        raise UsageError(f"the input holds {found} values, but its shape {list(shape)} needs {math.prod(shape)}")


def from_raw(name: str, shape: Sequence[int], raw: bytes) -> Floats | list[Upload]:
    if name == "image":
        if len(raw) != 4 * math.prod(shape):
            raise UsageError(f"the input has {len(raw)} bytes, but FP32 {list(shape)} needs {4 * math.prod(shape)}")
        return np.frombuffer(raw, "<f4").reshape(shape)
    uploads: list[Upload] = []
    stop = 0
    while len(uploads) < shape[0] and stop + _LENGTH.size <= len(raw):
        start = stop + _LENGTH.size
        stop = start + _LENGTH.unpack_from(raw, stop)[0]
        uploads.append(Upload(raw[start:stop]))
    if stop != len(raw) or len(uploads) != shape[0]:
        raise UsageError(f"the input is not {shape[0]} files, each led by its length in 4 little-endian bytes")
    return uploads


def to_raw(tensor: Tensor) -> bytes:
    if isinstance(tensor, list):
        return b"".join([_LENGTH.pack(len(element)) + element for element in tensor])
    return tensor.tobytes()


def describe_output(name: str, tensor: Tensor) -> dict[str, Any]:
    shape = [len(tensor)] if isinstance(tensor, list) else tensor.shape
    return {"name": name, "datatype": OUTPUT_TYPES[name], "shape": shape}


async def infer(engine: Engine, call: Call, request: Inference) -> dict[str, Tensor]:
    call.adopt_id(request.id)
    call.images = len(request.content)
    options = validate(Parameters, request.parameters).read_options(engine.limits, poses="poses" in request.outputs)
    if isinstance(request.content, list):
        tensors = _tabulate(request.model, await request.model.read_pictures(request.content, options))
    else:
        tensors = await _infer_tensor(request.model, request.content, options)
    return {name: tensors[name] for name in request.outputs}


async def _infer_tensor(model: ServedModel, batch: Floats, options: ReadOptions) -> dict[str, Tensor]:
    outputs, decisions = await model.read_tensor(batch, options)
    return {
        "digits": decisions.digits,
        "confidence": decisions.confidence,
        "scores": outputs["scores"],
        "poses": outputs["poses"],
        "error": [b""] * len(batch),
        "warnings": [_as_json(confidence_warnings(each, options)) for each in decisions.confidence.tolist()],
    }


def _tabulate(model: ServedModel, predictions: Sequence[Prediction]) -> dict[str, Tensor]:
    """A picture with an error has zeros where a `Prediction` has nulls: JSON tensors cannot hold NaN."""
    architecture = model.manifest.architecture
    digits = np.full((len(predictions), MAX_DIGITS), NO_DIGIT, np.int32)
    confidence = np.zeros(len(predictions), np.float32)
    scores = np.zeros((len(predictions), architecture.classes), np.float32)
    poses = np.zeros((*scores.shape, architecture.pose_dimensions), np.float32)
    for row, prediction in enumerate(predictions):
        if prediction.error is None:
            digits[row, : len(prediction.digits)] = prediction.digits
            confidence[row], scores[row] = prediction.confidence, prediction.scores
        if prediction.poses is not None:
            poses[row] = prediction.poses
    return {
        "digits": digits,
        "confidence": confidence,
        "scores": scores,
        "poses": poses,
        "error": [_as_json(prediction.error) for prediction in predictions],
        "warnings": [_as_json(prediction.warnings) for prediction in predictions],
    }


def _as_json(notices: Notice | list[Notice] | None) -> bytes:
    return orjson.dumps(notices) if notices else b""


def _refuse_unsupported(parameters: Iterable[str] | None) -> None:
    for name in parameters or ():
        if name in _UNSUPPORTED_PARAMETERS:
            raise UsageError(f"parameter {name} is not supported: send and receive plain tensors")
