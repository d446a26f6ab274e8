"""Let a graph take smaller images: a line reader narrower windows, and the finder a part of a tile."""

import numpy as np
from onnx import ModelProto

from .editing import Editor, operands, shape

# Of each input and output, the axes that follow the image's size.
LINE_AXES = {"image": [3], "scores": [1], "poses": [1]}
TILE_AXES = {"image": [2, 3], "scores": [1, 2], "poses": [2, 3]}


def with_any_size(model: ModelProto, axes: dict[str, list[int]]) -> ModelProto:
    """Only a line reader reshapes anything, and always with its columns in the last axis."""
    edit, width = Editor(model), None
    [image] = edit.graph.inputs
    for node in edit:
        if node.op_type == "Reshape":
            values, target = operands(node)
            assert target.const_value is not None
            *sizes, last = target.const_value.numpy().tolist()
            width = width or edit("Shape", image, start=3)
            scaled = edit("Div", edit("Mul", width, [last]), [shape(image)[3]])
            edit.replace(node.outputs[0], edit("Reshape", values, edit("Concat", np.array(sizes), scaled, axis=0)))
    freed = edit.finish()
    del freed.graph.value_info[:]
    for end in (*freed.graph.input, *freed.graph.output):
        for axis in axes[end.name]:
            end.type.tensor_type.shape.dim[axis].dim_param = f"{end.name}_{axis}"
    return freed
