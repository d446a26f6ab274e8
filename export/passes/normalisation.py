"""Fold batch normalisation into the convolution before it."""

from onnx import ModelProto

from .editing import Editor, attributes


def fold_batch_norm(model: ModelProto) -> ModelProto:
    """The new weights are written as operations on the stored ones, which a runtime works out at load."""
    edit = Editor(model)
    convolutions = {node.output[0]: node for node in edit.nodes if node.op_type == "Conv"}
    for node in edit.nodes:
        convolution = convolutions.get(node.input[0]) if node.op_type == "BatchNormalization" else None
        if convolution is None or not all(map(edit.is_constant, [*convolution.input[1:], *node.input[1:]])):
            edit.keep(node)
            continue
        features, kernel, *bias = convolution.input
        _, gain, shift, mean, variance = node.input
        scale = edit("Div", gain, edit("Sqrt", edit("Add", variance, attributes(node)["epsilon"])))
        centre = edit("Sub", mean, bias[0]) if bias else mean
        edit(
            "Conv",
            features,
            edit("Mul", kernel, edit.reshape(scale, -1, *[1] * (len(edit.shape(kernel)) - 1))),
            edit("Sub", shift, edit("Mul", centre, scale)),
            output=node.output[0],
            **attributes(convolution),
        )
    return edit.finish()
