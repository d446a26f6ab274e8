"""Write out the sums and softmaxes over a middle axis, for which ONNX Runtime's CPU kernels are several times slower.

A line reader's routing is full of them, because its columns are the last axis.
"""

import math

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from .editing import Editor, operands, shape

_FEWEST_VALUES = 2**14  # In a smaller sum, the extra reshapes cost more than the product saves.


def speed_up_middle_axes(model: ModelProto) -> ModelProto:
    edit = Editor(model)
    for node in edit:
        if node.op_type not in ("Softmax", "ReduceSum"):
            continue
        values, *axes = operands(node)
        sizes, result = shape(values), node.outputs[0]
        if len(sizes) < 3 or 0 in sizes[1:]:
            continue
        if node.op_type == "Softmax" and 0 < (axis := node.attributes.get_int("axis", -1)) < len(sizes) - 1:
            shares = softmax_over_rows(edit, _around(edit, values, axis), sizes[axis])
            edit.replace(result, edit.reshape(shares, -1, *sizes[1:]))
        elif node.op_type == "ReduceSum" and _listed(axes) in ([1], [2]) and math.prod(sizes[1:]) >= _FEWEST_VALUES:
            [axis] = _listed(axes)
            summed = edit("MatMul", np.ones((1, sizes[axis])), _around(edit, values, axis))
            edit.replace(result, edit.reshape(summed, -1, *shape(result)[1:]))
    return edit.finish()


def softmax_over_rows(edit: Editor, logits: ir.Value, rows: int) -> ir.Value:
    """Over the last axis but one. The Softmax operator would transpose twice to get there."""
    powers = edit("Exp", edit("Sub", logits, edit("ReduceMax", logits, [-2])))
    return edit("Mul", powers, edit("Reciprocal", edit("MatMul", np.ones((1, rows)), powers)))


def _around(edit: Editor, values: ir.Value, axis: int) -> ir.Value:
    """As three axes, with this one in the middle."""
    sizes = shape(values)
    return edit.reshape(values, -1, sizes[axis], math.prod(sizes[axis + 1 :]))


def _listed(axes: list[ir.Value]) -> list[int]:
    return [int(axis) for value in axes if value.const_value for axis in value.const_value.numpy().ravel()]
