"""Fold batch normalisation into the convolution before it."""

from typing import Any

import onnx_ir as ir
from onnx import ModelProto
from onnxscript import rewriter

from .editing import is_constant, operands, shape


def fold_batch_norm(model: ModelProto) -> ModelProto:
    """The new weights are written as operations on the stored ones, which a runtime works out at load.

    The rewriter's own rule would copy them into the graph.
    """
    rule = rewriter.pattern.RewriteRule(_normalised_convolution, _folded, _has_constant_weights)
    folded: ModelProto = rewriter.rewrite(model, [rule])
    return folded


def _normalised_convolution(op: Any, features: Any, gain: Any, shift: Any, mean: Any, variance: Any) -> Any:
    convolved = op.Conv(features, _allow_other_inputs=True, _outputs=["convolved"])
    return op.BatchNormalization(convolved, gain, shift, mean, variance, _outputs=["normalised"])


def _has_constant_weights(context: Any, **_: ir.Value) -> bool:
    return all(is_constant(value) for node in context.nodes for value in operands(node)[1:])


def _folded(op: Any, convolved: ir.Value, normalised: ir.Value, **_: ir.Value) -> Any:
    convolution, normalisation = convolved.producer(), normalised.producer()
    assert convolution is not None
    assert normalisation is not None
    features, kernel, *bias = operands(convolution)
    gain, shift, mean, variance = operands(normalisation)[1:]
    epsilon = op.Constant(value_float=normalisation.attributes["epsilon"].as_float())
    scale = op.Div(gain, op.Sqrt(op.Add(variance, epsilon)))
    centre = op.Sub(mean, bias[0]) if bias else mean
    by_filter = op.Reshape(scale, op.Constant(value_ints=[-1, *[1] * (len(shape(kernel)) - 1)]))
    return op.Conv(features, op.Mul(kernel, by_filter), op.Sub(shift, op.Mul(centre, scale)), **convolution.attributes)
