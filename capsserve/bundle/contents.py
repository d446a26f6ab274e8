"""Check a bundle's weights and graphs against its manifest. A checksum only says that they are as somebody wrote them.

Graphs are read on the wire: the base install has no `onnx`, and a runtime must not see one that names another file.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize

from capsserve.wire import wire_fields

from .graphs import Role
from .manifest import Manifest

_Fields = dict[int, list[Any]]

# Every way from a model to a tensor, by the field numbers of onnx.proto.
_NESTED = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "subgraph", 2: "subgraph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "initializer", 15: "sparse"},
    "subgraph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "subgraph", 10: "tensor", 11: "subgraph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_GRAPH_ENDS, _NODE_DOMAIN = (11, 12), 7
_TENSOR_TYPE, _TENSOR_BYTES, _TENSOR_EXTERNAL = 2, 9, 13
_TO_DIMENSIONS = 2, 1, 2, 1  # From the description of an input or an output.
_ONNX_FLOATS = {1: "<f4", 10: "<f2"}
_STORED_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


def weights_problem(path: Path) -> str | None:
    try:
        tensors = deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        return f"{path.name} is no safetensors file ({error})"
    for name, tensor in tensors:
        if (kind := _STORED_FLOATS.get(tensor["dtype"])) and not np.isfinite(np.frombuffer(tensor["data"], kind)).all():
            return f"{path.name} holds NaN or infinity in {name}"
    return None


def graph_problem(path: Path, role: Role, manifest: Manifest, weights_file: str) -> str | None:
    try:
        problems = _problems("model", memoryview(path.read_bytes()), _expected_shapes(role, manifest), weights_file)
        return next((f"{path.name} {problem}" for problem in problems), None)
    except (ValueError, TypeError, RecursionError) as error:
        return f"{path.name} is no ONNX graph ({error})"


def _expected_shapes(role: Role, manifest: Manifest) -> dict[str, tuple[int, ...]]:
    shapes = manifest.output_shapes
    if role == "decoder":
        return {"poses": shapes["poses"], "mask": shapes["scores"], "reconstruction": manifest.input_size}
    draws = {"draws": (manifest.architecture.draws, *shapes["scores"])}
    return {"image": manifest.input_size, **(shapes if role == "encoder" else draws)}


def _problems(kind: str, message: memoryview, shapes: dict[str, tuple[int, ...]], weights_file: str) -> Iterator[str]:
    fields = _by_number(message)
    if kind == "model" and not fields[7]:
        yield "is empty"
    elif kind == "graph":
        found = dict(_name_and_shape(each) for end in _GRAPH_ENDS for each in fields[end])
        for name, shape in shapes.items():
            if not _fits(found.get(name, ()), shape):
                has = f"has {name} of shape {list(found[name])}" if name in found else f"has no {name}"
                yield f"{has}, where the manifest's architecture has {list(shape)}"
    elif kind == "node":  # Some operators of a runtime's own load files.
        if domains := set(map(_text, fields[_NODE_DOMAIN])) - {"", "ai.onnx"}:
            yield f"uses operators of {domains.pop()!r}, which are not standard ONNX"
    elif kind in ("initializer", "tensor"):
        # A runtime is handed the weights for the main graph alone. It would look for any other file on the disk.
        allowed = {weights_file} if kind == "initializer" else set()
        for entry in map(_by_number, fields[_TENSOR_EXTERNAL]):
            if "location" in map(_text, entry[1]) and (files := set(map(_text, entry[2])) - allowed):
                yield f"reads the file {files.pop()!r}, which is not the main graph's weights"
        for number in fields[_TENSOR_TYPE]:
            if number in _ONNX_FLOATS and any(_has_nan(raw, _ONNX_FLOATS[number]) for raw in fields[_TENSOR_BYTES]):
                yield "holds NaN"
    for number, inner in _NESTED.get(kind, {}).items():
        for each in fields[number]:
            yield from _problems(inner, each, shapes, weights_file)


def _fits(found: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """An axis of any length has none."""
    return len(found) == len(shape) and all(one in (0, other) for one, other in zip(found, shape, strict=True))


def _name_and_shape(description: memoryview) -> tuple[str, tuple[int, ...]]:
    """Without the batch axis."""
    parts = [description]
    for number in _TO_DIMENSIONS:
        parts = [inner for part in parts for inner in _by_number(part)[number]]
    return "".join(map(_text, _by_number(description)[1])), tuple(sum(_by_number(each)[1]) for each in parts[1:])


def _by_number(message: memoryview) -> _Fields:
    fields: _Fields = defaultdict(list)
    for number, value in wire_fields(message):
        fields[number].append(value)
    return fields


def _has_nan(raw: memoryview, kind: str) -> bool:
    return bool(np.isnan(np.frombuffer(raw, kind)).any())


def _text(value: memoryview) -> str:
    return str(value, "utf-8", "replace")
