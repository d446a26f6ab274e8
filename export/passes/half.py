"""Float16, written into the graph as casts: TensorRT 11 takes precision from nowhere else."""

import numpy as np
import onnx_ir as ir
from onnx import ModelProto, shape_inference

from .editing import Editor, is_constant, is_weight, operands

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_PRODUCTS = {"Conv", "Gemm", "MatMul"}
_MOVERS = {"Reshape", "Flatten", "Transpose", "Gather"}
# These cannot overflow or lose digits, so they run in whichever precision their first input arrives in.
_FOLLOWERS = {"Relu", "MaxPool", *_MOVERS}


def to_half(model: ModelProto) -> ModelProto:
    """Products with weights become float16. Everything else, such as squash, norms and softmax, stays float32."""
    edit = Editor(model)
    halves: dict[ir.Value, ir.Value] = {}  # Each value's float16 twin.
    made_in_half: set[ir.Value] = set()

    def narrow(value: ir.Value) -> ir.Value:
        if value not in halves:
            source = value.producer()
            if source and source.op_type in _MOVERS and not is_constant(value):
                # Narrowing first halves what has to be moved, and gives the same values.
                halves[value] = edit.repeat(source, narrow(operands(source)[0]), *source.inputs[1:])
            else:
                halves[value] = edit("Cast", value, to=_HALF)
        return halves[value]

    for node in edit:
        inputs, result = operands(node), node.outputs[0]
        if node.op_type in _PRODUCTS and sum(map(is_weight, inputs[:2])) == 1:
            halves[result] = edit.repeat(node, *map(narrow, inputs))
        elif node.op_type in _FOLLOWERS and inputs[0] in made_in_half and len(node.outputs) == 1:
            halves[result] = edit.repeat(node, halves[inputs[0]], *inputs[1:])
        else:
            continue
        made_in_half.add(result)
        edit.replace(result, edit("Cast", halves[result], to=_FLOAT))  # Dropped if only float16 nodes read it.
    return edit.finish()


def emulate_half(model: ModelProto) -> ModelProto:
    """Float32 arithmetic with every float16 result rounded, which is what tensor cores do.

    On a CPU, ONNX Runtime would skip the rounding between float16 nodes and make the graph look better than it is.
    """
    if all(tensor.data_type != _HALF or tensor.external_data for tensor in model.graph.initializer):
        return model
    edit = Editor(shape_inference.infer_shapes(model))
    for value in edit.graph.initializers.values():
        if value.dtype == _HALF and value.const_value is not None:
            value.const_value, value.dtype = ir.tensor(value.const_value.numpy().astype(np.float32)), _FLOAT
    for node in edit:
        if (result := node.outputs[0]).dtype == _HALF:
            exact = node.inputs[0] if node.op_type == "Cast" else edit.repeat(node, *node.inputs)
            result.dtype = _FLOAT
            edit.replace(result, edit("Cast", edit("Cast", exact, to=_HALF), to=_FLOAT))
    return edit.finish()
