"""Point a graph into a safetensors file, so that a bundle holds its weights once."""

import json
from pathlib import Path

from onnx import ModelProto, TensorProto

from .editing import Editor

_LENGTH_BYTES = 8
_TYPES = {
    "F16": TensorProto.FLOAT16,
    "BF16": TensorProto.BFLOAT16,
    "F32": TensorProto.FLOAT,
    "F64": TensorProto.DOUBLE,
    "I64": TensorProto.INT64,
}


def link_weights(model: ModelProto, weights: Path, prefix: str = "") -> ModelProto:
    """Turn each graph input that names a stored tensor into external data and a cast, which is folded at load."""
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
        data_start = file.tell()
    edit = Editor(model)
    graph = edit.model.graph
    del graph.input[:]
    for value in model.graph.input:
        entry = header.get(prefix + value.name)
        if entry is None:
            if value.type.tensor_type.shape.dim:  # Not batch normalisation's step counter, which nothing reads.
                graph.input.append(value)
            continue
        start, end = entry["data_offsets"]
        tensor = graph.initializer.add(
            name=f"stored.{value.name}",
            data_type=_TYPES[entry["dtype"]],
            dims=entry["shape"],
            data_location=TensorProto.EXTERNAL,
        )
        for key, text in {"location": weights.name, "offset": data_start + start, "length": end - start}.items():
            tensor.external_data.add(key=key, value=str(text))
        edit("Cast", tensor.name, to=value.type.tensor_type.elem_type, output=value.name)
        graph.value_info.append(value)
    for node in edit.nodes:
        edit.keep(node)
    return edit.finish()
