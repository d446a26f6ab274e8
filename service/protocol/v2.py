"""The Open Inference Protocol (KServe v2), as far as REST and gRPC have it in common."""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from capsserve import __version__
from capsserve.errors import UsageError
from capsserve.images.files import HEADER_BYTES, image_format
from capsserve.reading.options import ReadOptions
from capsserve.tensors import Floats

from ..inference.admission import Admission, Call
from ..inference.decoding import Upload
from ..inference.offload import Offload
from ..inference.registry import Registry
from ..inference.served import ServedModel, answer_memory
from .parameters import Parameters, from_base64, validate
from .v2_outputs import DEFAULT_OUTPUTS, OUTPUT_TYPES, Tensor, output_shapes, tabulate_decisions, tabulate_predictions

SERVER_METADATA = {
    "name": "capsserve",
    "version": __version__,
    "extensions": ["binary_tensor_data", "model_configuration", "parameters", "statistics"],
}
INPUT_TYPES = {"image": "FP32", "encoded": "BYTES"}

_TEXT_CONTENT_TYPES = ("base64", "str")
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


def model_metadata(model: ServedModel, versions: Sequence[str] = ()) -> dict[str, Any]:
    shapes = {"image": model.manifest.input_size, **output_shapes(model.manifest)}
    offered = OUTPUT_TYPES if model.offers(ReadOptions(uncertainty=True)) else DEFAULT_OUTPUTS
    taken = INPUT_TYPES if model.manifest.reads_symbols else {"encoded": INPUT_TYPES["encoded"]}
    inputs, outputs = (
        [{"name": name, "datatype": kind, "shape": [-1, *shapes.get(name, ())]} for name, kind in types.items()]
        for types in (taken, {name: OUTPUT_TYPES[name] for name in offered})
    )
    return {
        "name": model.name,
        "versions": list(versions),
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


def repository_index(models: Registry, server_is_ready: bool, only_ready: bool) -> list[dict[str, str]]:
    return [
        {
            "name": version.name,
            "version": version.number,
            "state": "READY" if ready else "UNAVAILABLE",
            "reason": entry.problem or ("" if ready else "the server is shutting down"),
        }
        for version, entry in models.entries.items()
        if (ready := server_is_ready and entry.served is not None) or not only_ready
    ]


def decoded_files(uploads: list[Upload], *content_types: object) -> list[Upload]:
    """KServe's and MLServer's clients send files as base64 text, and say so in a parameter of the input or request."""
    if next(filter(None, content_types), None) not in _TEXT_CONTENT_TYPES:
        return uploads
    return [each if image_format(each.content[:HEADER_BYTES]) else from_base64(each.content) for each in uploads]


def only_input(admission: Admission, inputs: Sequence[Any]) -> Any:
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
    admission.check_image_count(shape[0])
    _refuse_unsupported(tensor.parameters)
    return tensor


def chosen_outputs(outputs: Sequence[Any]) -> list[str]:
    for output in outputs:
        if output.name not in OUTPUT_TYPES:
            raise UsageError(f"unknown output {output.name!r}: choose from {', '.join(OUTPUT_TYPES)}")
        _refuse_unsupported(output.parameters)
    return list(dict.fromkeys(output.name for output in outputs) or DEFAULT_OUTPUTS)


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


async def infer(call: Call, request: Inference, models: Registry, offload: Offload) -> dict[str, Tensor]:
    call.adopt_id(request.id)
    call.images = len(request.content)
    model, wanted = request.model, request.outputs
    parameters = validate(Parameters, request.parameters)
    options = await parameters.read_options(
        call.admission.limits, offload, models.templates, uncertainty="uncertainty" in wanted
    )
    # The poses of a number have another shape than the output.
    if "poses" in wanted and not options.answers_in_text(model.manifest):
        options = replace(options, poses=True, poses_of_numbers=False)
    if isinstance(request.content, list):
        predictions = await model.read_pictures(request.content, options, call)
        return await offload.convert(
            lambda: tabulate_predictions(model.manifest, predictions, wanted), answer_memory(predictions)
        )
    return tabulate_decisions(model.manifest, await model.read_tensor(request.content, options, call), options, wanted)


def _refuse_unsupported(parameters: Iterable[str] | None) -> None:
    for name in parameters or ():
        if name in _UNSUPPORTED_PARAMETERS:
            raise UsageError(f"parameter {name} is not supported: send and receive plain tensors")
