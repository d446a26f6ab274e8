"""Make a graph self-contained, as TensorRT wants it: weights inside, and all arithmetic on them already done."""

import onnxruntime
from onnx import ModelProto, helper, numpy_helper

from .sessions import open_session, session_options

# TensorRT reads a layer's precision from these, and ONNX Runtime fuses them into integer kernels.
_KEPT = "DequantizeLinear"


def fold_constants(model: ModelProto, weights: bytes = b"") -> ModelProto:
    """Work out every node that needs no input.

    `weights` is the content of the file that the model's external data points into.
    """
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    foldable, remaining = [], []
    for node in graph.node:
        if node.op_type != _KEPT and constants.issuperset(filter(None, node.input)):
            constants.update(node.output)
            foldable.append(node)
        else:
            remaining.append(node)
    read = dict.fromkeys(name for node in remaining for name in node.input if name in constants)
    inline = [tensor for tensor in graph.initializer if tensor.name in read and not tensor.external_data]
    wanted = [name for name in read if name not in {tensor.name for tensor in inline}]

    folded = ModelProto()
    folded.CopyFrom(model)
    if wanted:
        outputs = map(helper.make_empty_tensor_value_info, wanted)
        calculation = helper.make_model(
            helper.make_graph(foldable, "constants", [], list(outputs), graph.initializer),
            ir_version=model.ir_version,
            opset_imports=[entry for entry in model.opset_import if not entry.domain],
        )
        options = session_options(1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        values = open_session(calculation.SerializeToString(), weights, options).run(wanted, {})
        del folded.graph.node[:], folded.graph.initializer[:]
        folded.graph.node.extend(remaining)
        folded.graph.initializer.extend([*inline, *map(numpy_helper.from_array, values, wanted)])
    return folded
