"""Dynamic routing as matrix products: the same sums as the reference, in another order.

Logits are linear in the poses, so the running sum of the poses gives them in one product. The first pass has uniform
coupling, and the last update of the logits is dead. Below, N is the batch, I the children with K dimensions each, and
J the classes with D dimensions each.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, TensorProto

from .editing import Editor, Operand, attributes

ROUTING_DOMAIN = "capsserve"
ROUTING_NODE = "SquashAndRoute"


@dataclass(frozen=True)
class Layer:
    grid: str  # The primary convolution's output, [N, types * K, rows, columns].
    transforms: str  # [I, J, D, K]
    sizes: tuple[int, ...]  # I, J, D, K
    iterations: int
    epsilon: float


Form = Callable[[Editor, Layer], str]  # Writes a layer and returns its poses, [N, J, D].


def expand_routing(model: ModelProto, form: Form) -> ModelProto:
    """Write out the node that tracing left for primary squashing and dynamic routing, if there is one."""
    edit = Editor(model)
    for node in edit.nodes:
        if node.op_type != ROUTING_NODE:
            edit.keep(node)
            continue
        grid, transforms = node.input
        layer = Layer(grid, transforms, edit.shape(transforms), **attributes(node))
        poses = edit("Identity", form(edit, layer), output=node.output[0])
        squared = edit("ReduceSum", edit("Mul", poses, poses), [2], keepdims=0)
        edit("Sqrt", edit("Add", squared, layer.epsilon), output=node.output[1])
    return edit.finish()


def with_votes(edit: Editor, layer: Layer) -> str:
    """For a few images: read the transforms once, then multiply each class's votes by vectors."""
    children, classes, dimensions, child_dimensions = layer.sizes
    capsules = edit.reshape(edit.transpose(layer.grid, 0, 2, 3, 1), -1, children, child_dimensions)
    capsules = _squash(edit, capsules, 2, layer)
    weights = edit.reshape(edit.transpose(layer.transforms, 0, 3, 1, 2), children, child_dimensions, -1)
    votes = edit("MatMul", edit.transpose(capsules, 1, 0, 2), weights)
    votes = edit.transpose(edit.reshape(votes, children, -1, classes * dimensions), 1, 2, 0)
    votes = edit.reshape(votes, -1, classes, dimensions, children)

    total = poses = _squash(edit, edit("MatMul", votes, np.full((children, 1), 1 / classes)), 2, layer)
    for _ in range(layer.iterations - 1):
        logits = edit("MatMul", edit.reshape(total, -1, classes, 1, dimensions), votes)
        coupling = edit.reshape(
            _softmax(edit, edit.reshape(logits, -1, classes, children), classes), -1, classes, children, 1
        )
        poses = _squash(edit, edit("MatMul", votes, coupling), 2, layer)
        total = edit("Add", total, poses)
    return edit.reshape(poses, -1, classes, dimensions)


def without_votes(edit: Editor, layer: Layer, half: bool = False) -> str:
    """For many images: never form the votes, so that every product has the batch as its last axis.

    A class's input is its transforms times the weighted capsules, and a logit is a capsule times the pose carried
    back through the transform. With `half` the products are float16; squash and softmax are always float32.
    """

    def narrow(value: Operand) -> Operand:
        return edit("Cast", value, to=TensorProto.FLOAT16) if half else value

    def multiply(left: Operand, right: Operand) -> str:
        product = edit("MatMul", left, right)
        return edit("Cast", product, to=TensorProto.FLOAT) if half else product

    children, classes, dimensions, child_dimensions = layer.sizes
    entries = child_dimensions * children
    grid = edit.reshape(edit.transpose(layer.grid, 2, 3, 1, 0), children, child_dimensions, -1)
    capsules = narrow(_squash(edit, edit.reshape(edit.transpose(grid, 1, 0, 2), child_dimensions, -1), 0, layer))
    forward = narrow(edit.reshape(edit.transpose(layer.transforms, 1, 2, 3, 0), classes, dimensions, entries))
    backward = edit.transpose(forward, 0, 2, 1)
    ones = narrow(np.ones((1, child_dimensions)))  # A product with these is a faster sum than ReduceSum.

    summed = multiply(edit.reshape(forward, -1, entries), edit.reshape(capsules, entries, -1))
    total = poses = _squash(edit, edit("Mul", edit.reshape(summed, classes, dimensions, -1), 1 / classes), 1, layer)
    for _ in range(layer.iterations - 1):
        carried = edit.reshape(edit("MatMul", backward, narrow(total)), classes, child_dimensions, -1)
        logits = edit.reshape(multiply(ones, edit("Mul", carried, capsules)), classes, -1)
        coupling = narrow(edit.reshape(_softmax(edit, logits, classes), classes, 1, -1))
        weighted = edit.reshape(edit("Mul", coupling, capsules), classes, entries, -1)
        poses = _squash(edit, multiply(forward, weighted), 1, layer)
        total = edit("Add", total, poses)
    return edit.transpose(poses, 2, 0, 1)


def _squash(edit: Editor, vectors: str, axis: int, layer: Layer) -> str:
    squared = edit("ReduceSum", edit("Mul", vectors, vectors), [axis])
    length = edit("Sqrt", edit("Add", squared, layer.epsilon))
    return edit("Mul", vectors, edit("Div", length, edit("Add", squared, 1.0)))


def _softmax(edit: Editor, logits: str, classes: int) -> str:
    """Over the last axis but one. The Softmax operator would transpose twice to get there."""
    powers = edit("Exp", edit("Sub", logits, edit("ReduceMax", logits, [-2])))
    return edit("Mul", powers, edit("Reciprocal", edit("MatMul", np.ones((1, classes)), powers)))
