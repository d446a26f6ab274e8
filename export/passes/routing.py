"""Dynamic routing as matrix products: the same sums as the reference, in another order.

Logits are linear in the poses, so the running sum of the poses gives them in one product. The first pass has uniform
coupling, and the last update of the logits is dead. Below, N is the batch, I the children with K dimensions each, and
J the classes with D dimensions each.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from .editing import Editor, Operand, operands, shape
from .middle_axes import softmax_over_rows

ROUTING_DOMAIN = "capsserve"
ROUTING_NODE = "SquashAndRoute"

_BLOCK_VALUES = 2**15  # For each image.


@dataclass(frozen=True)
class Layer:
    grid: ir.Value  # The primary convolution's output, [N, types * K, rows, columns].
    transforms: ir.Value  # [I, J, D, K]
    sizes: tuple[int, ...]  # I, J, D, K
    iterations: int
    epsilon: float


Form = Callable[[Editor, Layer], ir.Value]  # Writes a layer and returns its poses, [N, J, D].


def expand_routing(model: ModelProto, form: Form) -> ModelProto:
    """Write out the node that tracing left for primary squashing and dynamic routing, if there is one."""
    edit = Editor(model)
    for node in (node for node in edit if node.op_type == ROUTING_NODE):
        grid, transforms = operands(node)
        iterations, epsilon = node.attributes["iterations"].as_int(), node.attributes["epsilon"].as_float()
        poses = form(edit, Layer(grid, transforms, shape(transforms), iterations, epsilon))
        squared = edit("ReduceSum", edit("Mul", poses, poses), [2], keepdims=0)
        edit.replace(node.outputs[0], poses)
        edit.replace(node.outputs[1], edit("Sqrt", edit("Add", squared, epsilon)))
    return edit.finish()


def with_votes(edit: Editor, layer: Layer) -> ir.Value:
    """For a few images: read the transforms once, then multiply each class's votes by vectors."""
    children, classes, dimensions, child_dimensions = layer.sizes
    capsules = edit.reshape(edit.transpose(layer.grid, 0, 2, 3, 1), -1, children, child_dimensions)
    capsules = _squash(edit, capsules, 2, layer)
    weights = edit.reshape(edit.transpose(layer.transforms, 0, 3, 1, 2), children, child_dimensions, -1)
    votes = edit("MatMul", edit.transpose(capsules, 1, 0, 2), weights)
    uniform = edit("MatMul", np.full((1, children), 1 / classes), edit.reshape(votes, children, -1))
    # Images and classes share an axis: with four axes and a dynamic batch, TensorRT-RTX 1.7 fails to compile this.
    votes = edit.reshape(votes, children, -1, dimensions)

    total = poses = _squash(edit, edit.reshape(uniform, -1, 1, dimensions), 2, layer)
    for _ in range(layer.iterations - 1):
        # ONNX Runtime folds these transpositions into the products, so the votes are never moved.
        logits = edit("MatMul", total, edit.transpose(votes, 1, 2, 0))
        coupling = softmax_over_rows(edit, edit.reshape(logits, -1, classes, children), classes)
        summed = edit("MatMul", edit.reshape(coupling, -1, 1, children), edit.transpose(votes, 1, 0, 2))
        poses = _squash(edit, summed, 2, layer)
        total = edit("Add", total, poses)
    return edit.reshape(poses, -1, classes, dimensions)


def without_votes(edit: Editor, layer: Layer, *, half: bool = False, cached: bool = False) -> ir.Value:
    """For many images: never form the votes, so that every product has the batch as its last axis.

    With `half` the products are float16; squash and softmax are always float32. With `cached` each pass goes through
    the children a block at a time, so that what one step writes is still in a CPU's cache for the next.
    """
    children, classes, _, child_dimensions = layer.sizes
    grid = edit.reshape(edit.transpose(layer.grid, 2, 3, 1, 0), children, child_dimensions, -1)
    count = math.ceil(children * classes * child_dimensions / _BLOCK_VALUES) if cached else 1
    edges = [children * index // count for index in range(count + 1)]
    blocks = [_Block(edit, layer, grid, *span, half) for span in pairwise(edges)]

    summed = edit.sum([block.uniform_share() for block in blocks])
    total = poses = _squash(edit, edit("Mul", summed, 1 / classes), 1, layer)
    for _ in range(layer.iterations - 1):
        poses = _squash(edit, edit.sum([block.routed_share(total) for block in blocks]), 1, layer)
        total = edit("Add", total, poses)
    return edit.transpose(poses, 2, 0, 1)


class _Block:
    """Some of the children, and their share of each class's input, [J, D, N].

    The share is the transforms times the weighted capsules, and a logit is a capsule times the pose carried back
    through the transform.
    """

    def __init__(self, edit: Editor, layer: Layer, grid: ir.Value, start: int, stop: int, half: bool) -> None:
        self._edit, self._half = edit, half
        children, self._classes, self._dimensions, self._child_dimensions = layer.sizes
        self._entries = self._child_dimensions * (stop - start)
        transforms = layer.transforms
        if stop - start < children:
            grid, transforms = (edit("Slice", value, [start], [stop], [0]) for value in (grid, transforms))
        capsules = edit.reshape(edit.transpose(grid, 1, 0, 2), self._child_dimensions, -1)
        self._capsules = self._narrow(_squash(edit, capsules, 0, layer))
        self._forward = self._narrow(edit.reshape(edit.transpose(transforms, 1, 2, 3, 0), 0, 0, -1))
        self._backward = edit.transpose(self._forward, 0, 2, 1)

    def uniform_share(self) -> ir.Value:
        edit = self._edit
        forward = edit.reshape(self._forward, -1, self._entries)
        summed = self._multiply(forward, edit.reshape(self._capsules, self._entries, -1))
        return edit.reshape(summed, self._classes, self._dimensions, -1)

    def routed_share(self, total: ir.Value) -> ir.Value:
        edit, classes = self._edit, self._classes
        carried = edit.reshape(edit("MatMul", self._backward, self._narrow(total)), classes, self._child_dimensions, -1)
        ones = self._narrow(np.ones((1, self._child_dimensions)))  # A product with these is faster than ReduceSum.
        logits = edit.reshape(self._multiply(ones, edit("Mul", carried, self._capsules)), classes, -1)
        coupling = self._narrow(edit.reshape(softmax_over_rows(edit, logits, classes), classes, 1, -1))
        weighted = edit.reshape(edit("Mul", coupling, self._capsules), classes, self._entries, -1)
        return self._multiply(self._forward, weighted)

    def _narrow(self, value: Operand) -> Operand:
        return self._edit("Cast", value, to=ir.DataType.FLOAT16) if self._half else value

    def _multiply(self, left: Operand, right: Operand) -> ir.Value:
        product = self._edit("MatMul", left, right)
        return self._edit("Cast", product, to=ir.DataType.FLOAT) if self._half else product


def _squash(edit: Editor, vectors: ir.Value, axis: int, layer: Layer) -> ir.Value:
    squared = edit("ReduceSum", edit("Mul", vectors, vectors), [axis])
    length = edit("Sqrt", edit("Add", squared, layer.epsilon))
    return edit("Mul", vectors, edit("Div", length, edit("Add", squared, 1.0)))
