"""Write parts of an ONNX graph anew, as arithmetic on `onnx_ir` values."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import ModelProto
from onnx_ir.passes.common import RemoveUnusedNodesPass

# A value, or a constant: floating-point ones are stored as float32, lists of whole numbers as int64.
Operand = ir.Value | float | Sequence[int] | NDArray[Any]


class Editor:
    """Iterate over it for the graph's nodes. Calling it writes a node ahead of the current one.

    Replacements take effect in `finish`, so that until then the graph can be read as it was.
    """

    def __init__(self, model: ModelProto) -> None:
        self.model = ir.from_proto(model)
        self.graph = self.model.graph
        self._nodes = list(self.graph)
        for node in self._nodes:  # In order, so that a deep graph needs no deep recursion.
            _sources(node.outputs[0])
        self._current = self._nodes[0]
        self._replacements: dict[ir.Value, ir.Value] = {}
        self._stored: dict[tuple[str, tuple[int, ...], bytes], ir.Value] = {}

    def __iter__(self) -> Iterator[ir.Node]:
        for node in self._nodes:
            self._current = node
            yield node

    def __call__(self, op_type: str, *inputs: Operand | None, **attributes: Any) -> ir.Value:
        values = [each if each is None or isinstance(each, ir.Value) else self.constant(each) for each in inputs]
        node = ir.node(op_type, values, attributes)
        self.graph.insert_before(self._current, node)
        return node.outputs[0]

    def repeat(self, node: ir.Node, *inputs: ir.Value | None) -> ir.Value:
        """The node's operation on other inputs."""
        return self(node.op_type, *inputs, **node.attributes)

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        self._replacements[old] = new

    def constant(self, value: Operand) -> ir.Value:
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._stored:
            name = next(
                free for n in itertools.count(len(self._stored)) if (free := f"c{n}") not in self.graph.initializers
            )
            self._stored[key] = ir.val(name, const_value=ir.tensor(array, name=name))
            self.graph.register_initializer(self._stored[key])
        return self._stored[key]

    def reshape(self, value: Operand, *shape: int) -> ir.Value:
        return self("Reshape", value, shape)

    def transpose(self, value: Operand, *order: int) -> ir.Value:
        return self("Transpose", value, perm=order)

    def sum(self, values: Sequence[ir.Value]) -> ir.Value:
        return self("Sum", *values) if len(values) > 1 else values[0]

    def finish(self) -> ModelProto:
        """The new model, without whatever no output needs."""
        for old, new in self._replacements.items():
            new.name, new.type, new.shape, old.name = old.name, old.type, old.shape, f"{old.name}.replaced"
            old.replace_all_uses_with(new, replace_graph_outputs=True)
        RemoveUnusedNodesPass()(self.model)
        finished: ModelProto = ir.to_proto(self.model)
        return finished


def operands(node: ir.Node) -> list[ir.Value]:
    """Its inputs, without the optional ones that are left out."""
    return [value for value in node.inputs if value is not None]


def shape(value: ir.Value) -> tuple[int, ...]:
    """An axis that depends on the batch is 0; an unknown shape is empty."""
    return tuple(axis if isinstance(axis, int) else 0 for axis in value.shape or ())


def is_constant(value: ir.Value) -> bool:
    return all(source.is_initializer() for source in _sources(value))


def is_weight(value: ir.Value) -> bool:
    """Whether it is a constant made from the weights file."""
    return is_constant(value) and any(isinstance(source.const_value, ir.ExternalTensor) for source in _sources(value))


def _sources(value: ir.Value) -> frozenset[ir.Value]:
    """The graph's inputs and initialisers that it is computed from."""
    if "sources" not in value.meta:
        node = value.producer()
        value.meta["sources"] = frozenset().union(*map(_sources, operands(node))) if node else frozenset([value])
    sources: frozenset[ir.Value] = value.meta["sources"]
    return sources


def serialise(model: ModelProto) -> bytes:
    """The model's bytes, without what runtimes do not need: inner shapes, node names and unused operator sets."""
    lean = ModelProto()
    lean.CopyFrom(model)
    del lean.graph.value_info[:]
    for node in lean.graph.node:
        node.ClearField("name")
        node.ClearField("metadata_props")
    del lean.opset_import[:]
    lean.opset_import.extend(entry for entry in model.opset_import if not entry.domain)
    content: bytes = lean.SerializeToString()
    return content
