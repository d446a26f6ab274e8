"""The v2 protocol's protobuf messages, and the way between them and an inference.

They live in a private descriptor pool: generated stubs could not be imported beside tritonclient's or KServe's, which
define the same names.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

from capsserve.errors import UsageError
from capsserve.tensors import Floats
from capsserve.wire import wire_fields

from ..errors import Refusal
from ..inference.admission import Call
from ..inference.decoding import Upload
from ..inference.registry import Registry
from ..protocol import v2
from ..protocol.v2_outputs import Tensor

_TYPED_FIELDS = {"INT32": "int_contents", "FP32": "fp32_contents", "BYTES": "bytes_contents"}
# Triton's clients wait for this mark on a request's last answer in a stream. Here each request has one answer.
_FINAL: dict[str, Any] = {"triton_final_response": {"bool_param": True}}


def _build_pool() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    compiled = (Path(__file__).parents[1] / "assets" / "inference.binpb").read_bytes()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(compiled).file[0])
    for module in (health_pb2, reflection_pb2):  # Reflection describes every service from this one pool.
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    return pool


POOL = _build_pool()


def message_class(name: str) -> Any:
    descriptor = POOL.FindMessageTypeByName(f"inference.{name}")
    return message_factory.GetMessageClass(descriptor)


_InferRequest = message_class("ModelInferRequest")
_InferResponse = message_class("ModelInferResponse")
_StreamResponse = message_class("ModelStreamInferResponse")

MESSAGE_GROWTH = 8  # A parsed message and the arrays made of it, against its size on the wire.
_MOST_VALUES = 2**16  # In one message, beside packed floats.
_PACKED_FLOATS = FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE
_TEXTS = FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES


def parse_message(kind: Any, serialized: bytes) -> Any:
    try:
        if len(serialized) > _MOST_VALUES:
            _count_values(kind.DESCRIPTOR, memoryview(serialized), 0)
        return kind.FromString(serialized)
    except UsageError:
        raise
    except (DecodeError, ValueError):
        raise UsageError(f"the message is not a valid {kind.DESCRIPTOR.name}") from None


def _count_values(descriptor: Any, message: memoryview, count: int) -> int:
    """Two bytes on the wire can become a hundred in memory, so the values are counted before they are built."""
    for number, value in wire_fields(message):
        count += 1
        if isinstance(value, memoryview) and (field := descriptor.fields_by_number.get(number)):
            if field.message_type:
                count = _count_values(field.message_type, value, count)
            elif field.type not in (*_PACKED_FLOATS, *_TEXTS):
                count += len(value)
        if count > _MOST_VALUES:
            raise UsageError(f"the message holds over {_MOST_VALUES:,} values: send files, or packed or raw FP32")
    return count


def parse_inference(models: Registry, call: Call, serialized: bytes) -> tuple[v2.Inference, bool]:
    """The request, and whether its input came as typed contents."""
    request = parse_message(_InferRequest, serialized)
    model = models.get(request.model_name, request.model_version)
    model.take(call)
    tensor = v2.only_input(call.admission, request.inputs)
    raws = request.raw_input_contents
    if len(raws) > 1 or (raws and tensor.contents.ListFields()):
        raise UsageError("give the input's data once: as its contents, or as one entry of raw_input_contents")
    content = v2.from_raw(tensor.name, list(tensor.shape), raws[0]) if raws else _from_typed(tensor)
    parameters = {name: value for name, each in request.parameters.items() for _, value in each.ListFields()}
    if isinstance(content, list):
        own = tensor.parameters["content_type"].string_param
        content = v2.decoded_files(content, own, parameters.get("content_type"))
    return v2.Inference(request.id, model, content, parameters, v2.chosen_outputs(request.outputs)), not raws


def serialize_answer(request: v2.Inference, tensors: dict[str, Tensor], typed: bool, streamed: bool) -> bytes:
    """A typed request gets both forms back: Triton's clients always read the raw one, and MLServer's the typed."""
    outputs = [v2.describe_output(name, tensor) for name, tensor in tensors.items()]
    if typed:
        for output, tensor in zip(outputs, tensors.values(), strict=True):
            values = tensor if isinstance(tensor, list) else tensor.ravel().tolist()
            output["contents"] = {_TYPED_FIELDS[output["datatype"]]: values}
    response = _InferResponse(
        model_name=request.model.name,
        model_version=request.model.version,
        parameters={"model_sha256": {"string_param": request.model.sha256}} | (_FINAL if streamed else {}),
        id=request.id,
        outputs=outputs,
        raw_output_contents=[v2.to_raw(tensor) for tensor in tensors.values()],
    )
    serialized: bytes = (_StreamResponse(infer_response=response) if streamed else response).SerializeToString()
    return serialized


def serialize_stream_error(request: bytes, refusal: Refusal) -> bytes:
    """In a stream an error is an answer, which carries the request's id if that can be read."""
    response = _StreamResponse(error_message=f"{refusal.grpc_status}: {refusal}", infer_response={"parameters": _FINAL})
    with suppress(UsageError):
        response.infer_response.id = parse_message(_InferRequest, request).id
    serialized: bytes = response.SerializeToString()
    return serialized


def _from_typed(tensor: Any) -> Floats | list[Upload]:
    values = getattr(tensor.contents, _TYPED_FIELDS[tensor.datatype])
    v2.check_count(tensor.shape, len(values))
    if tensor.name == "encoded":
        return [Upload(content) for content in values]
    return np.array(values, np.float32).reshape(list(tensor.shape))
