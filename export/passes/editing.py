"""Rebuild an ONNX graph node by node, keeping some nodes and writing others anew."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

# A value's name, or a constant: floating-point ones are stored as float32, lists of whole numbers as int64.
Operand = str | float | Sequence[int] | NDArray[Any]


class Editor:
    """Walk over `nodes`, and for each either `keep` it or write its replacement by calling the editor."""

    def __init__(self, model: ModelProto) -> None:
        self.model = ModelProto()
        self.model.CopyFrom(model)
        graph = self.model.graph
        self.nodes = list(model.graph.node)
        self._written: list[NodeProto] = []
        self._stored: dict[tuple[str, tuple[int, ...], bytes], str] = {}
        self._types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
        for tensor in graph.initializer:
            self._types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims).tensor_type
        self._constants = {tensor.name for tensor in graph.initializer}
        self._weights = {tensor.name for tensor in graph.initializer if tensor.external_data}
        for node in self.nodes:
            if self._constants.issuperset(filter(None, node.input)):
                self._constants.update(node.output)
                if self._weights.intersection(node.input):
                    self._weights.update(node.output)
        taken = self._constants.union(*(node.output for node in self.nodes))
        self._names: Iterator[str] = (name for number in count() if (name := f"v{number}") not in taken)

    def __call__(self, op_type: str, *inputs: Operand, output: str | None = None, **attributes: Any) -> str:
        """Write one node and return the name of its result."""
        output = output or next(self._names)
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in inputs]
        self._written.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def keep(self, node: NodeProto) -> None:
        self._written.append(node)

    def constant(self, value: Operand) -> str:
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._stored:
            self._stored[key] = next(self._names)
            self.model.graph.initializer.append(numpy_helper.from_array(array, self._stored[key]))
        return self._stored[key]

    def reshape(self, value: Operand, *shape: int) -> str:
        return self("Reshape", value, shape)

    def transpose(self, value: Operand, *order: int) -> str:
        return self("Transpose", value, perm=order)

    def sum(self, values: Sequence[str]) -> str:
        return self("Sum", *values) if len(values) > 1 else values[0]

    def shape(self, name: str) -> tuple[int, ...]:
        """Of a value in the graph as it was. An axis that depends on the batch is 0; an unknown shape is empty."""
        return tuple(axis.dim_value for axis in self._types[name].shape.dim) if name in self._types else ()

    def element_type(self, name: str) -> int:
        return int(self._types[name].elem_type) if name in self._types else TensorProto.UNDEFINED

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def is_weight(self, name: str) -> bool:
        """Whether it is a constant made from the weights file."""
        return name in self._weights

    def readers(self, name: str) -> list[NodeProto]:
        return [node for node in self.nodes if name in node.input]

    def finish(self) -> ModelProto:
        """The new model, without whatever no output needs."""
        graph = self.model.graph
        needed = {value.name for value in graph.output}
        live = []
        for node in reversed(self._written):
            if needed.intersection(node.output):
                needed.update(node.input)
                live.append(node)
        del graph.node[:]
        graph.node.extend(reversed(live))
        for values in (graph.initializer, graph.value_info):
            for index in reversed(range(len(values))):
                if values[index].name not in needed:
                    del values[index]
        return self.model


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def serialise(model: ModelProto) -> bytes:
    """Without the shapes of inner values, which runtimes work out again, or operator sets that are no longer used."""
    lean = onnx.ModelProto()
    lean.CopyFrom(model)
    del lean.graph.value_info[:]
    del lean.opset_import[:]
    lean.opset_import.extend(entry for entry in model.opset_import if not entry.domain)
    content: bytes = lean.SerializeToString()
    return content
