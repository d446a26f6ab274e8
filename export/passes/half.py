"""Float16, written into the graph as casts: TensorRT 11 takes precision from nowhere else."""

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper, shape_inference

from .editing import Editor, attributes

_PRODUCTS = {"Conv", "Gemm", "MatMul"}
_MOVERS = {"Reshape", "Flatten", "Transpose", "Gather"}
# These cannot overflow or lose digits, so they run in whichever precision their first input arrives in.
_FOLLOWERS = {"Relu", "MaxPool", *_MOVERS}


def to_half(model: ModelProto) -> ModelProto:
    """Products with weights become float16. Everything else, such as squash, norms and softmax, stays float32."""
    edit = Editor(model)
    halves: dict[str, str] = {}  # A value's name to that of its float16 twin.
    made_in_half: set[str] = set()
    producers = {node.output[0]: node for node in edit.nodes}

    def narrow(name: str) -> str:
        if name not in halves:
            source = producers.get(name)
            if source and source.op_type in _MOVERS and not edit.is_constant(name):
                # Narrowing first halves what has to be moved, and gives the same values.
                halves[name] = edit(source.op_type, narrow(source.input[0]), *source.input[1:], **attributes(source))
            else:
                halves[name] = edit("Cast", name, to=TensorProto.FLOAT16)
        return halves[name]

    for node in edit.nodes:
        if node.op_type in _PRODUCTS and sum(map(edit.is_weight, node.input[:2])) == 1:
            inputs = list(map(narrow, node.input))
        elif node.op_type in _FOLLOWERS and node.input[0] in made_in_half and len(node.output) == 1:
            inputs = [halves[node.input[0]], *node.input[1:]]
        else:
            edit.keep(node)
            continue
        result = node.output[0]
        halves[result] = edit(node.op_type, *inputs, **attributes(node))
        made_in_half.add(result)
        edit("Cast", halves[result], to=TensorProto.FLOAT, output=result)  # Dropped if only float16 nodes read it.
    return edit.finish()


def emulate_half(model: ModelProto) -> ModelProto:
    """Float32 arithmetic with every float16 result rounded, which is what tensor cores do.

    On a CPU, ONNX Runtime would skip the rounding between float16 nodes and make the graph look better than it is.
    """
    if all(tensor.data_type != TensorProto.FLOAT16 or tensor.external_data for tensor in model.graph.initializer):
        return model
    typed = shape_inference.infer_shapes(model)
    edit = Editor(typed)
    for tensor in edit.model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for node in edit.nodes:
        if edit.element_type(node.output[0]) != TensorProto.FLOAT16:
            edit.keep(node)
            continue
        exact = node.input[0] if node.op_type == "Cast" else edit(node.op_type, *node.input, **attributes(node))
        edit("Cast", edit("Cast", exact, to=TensorProto.FLOAT16), to=TensorProto.FLOAT, output=node.output[0])
    return edit.finish()
