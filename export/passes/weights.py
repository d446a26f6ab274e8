"""Point a graph into a safetensors file, so that a bundle holds its weights once."""

import json
from pathlib import Path

import onnx_ir as ir
from onnx import ModelProto

from .editing import Editor, shape

_LENGTH_BYTES = 8
_TYPES = {
    "F16": ir.DataType.FLOAT16,
    "BF16": ir.DataType.BFLOAT16,
    "F32": ir.DataType.FLOAT,
    "F64": ir.DataType.DOUBLE,
    "I64": ir.DataType.INT64,
}


def link_weights(model: ModelProto, weights: Path, prefix: str = "") -> ModelProto:
    """Turn each graph input that names a stored tensor into external data and a cast, which is folded at load."""
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
        data_start = file.tell()
    edit = Editor(model)
    for value in list(edit.graph.inputs):
        if entry := header.get(f"{prefix}{value.name}"):
            start, end = entry["data_offsets"]
            name, kind, sizes = f"stored.{value.name}", _TYPES[entry["dtype"]], ir.Shape(entry["shape"])
            tensor = ir.ExternalTensor(weights.name, data_start + start, end - start, kind, shape=sizes, name=name)
            stored = ir.val(name, const_value=tensor)
            edit.graph.register_initializer(stored)
            edit.replace(value, edit("Cast", stored, to=value.dtype))
        if entry or not shape(value):  # Batch normalisation's step counter is not stored, and nothing reads it.
            edit.graph.inputs.remove(value)
    return edit.finish()
