"""Cut features into the patches that a convolution multiplies."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from .convolutions import Convolution, find_convolutions
from .editing import Editor
from .toom_cook import Axis

_TENSOR_CORE_WIDTH = 8


def gather_patches(
    edit: Editor, features: ir.Value, layer: Convolution, rows: Sequence[int], columns: Sequence[int]
) -> ir.Value:
    """Features [rows, columns, channels, batch] to the patches of the given outputs, [places, patch, batch]."""
    padded, area = _pad(edit, features, layer, row_axis=0)
    patches = edit("Gather", edit.reshape(padded, area, -1), _indices(edit, layer, rows, columns))
    return edit.reshape(patches, len(rows) * len(columns), layer.patch_size, -1)


def thin_convolutions_as_products(model: ModelProto) -> ModelProto:
    """Write thin convolutions as products, since cuDNN's fast kernels need many channels. Channels end up last."""
    edit = Editor(model)
    layers = {layer.output: layer for layer in find_convolutions(edit) if layer.is_thin}
    for node in edit:
        if layer := layers.get(node.outputs[0]):
            edit.replace(layer.output, _product(edit, layer))
    return edit.finish()


def _product(edit: Editor, layer: Convolution) -> ir.Value:
    """Each patch is filled up with ones to a tensor core's width, and the first of them picks up the bias."""
    filler = _TENSOR_CORE_WIDTH - layer.patch_size % _TENSOR_CORE_WIDTH
    padded, area = _pad(edit, layer.input, layer, row_axis=2)
    flat = edit("Pad", edit.reshape(padded, -1, layer.channels * area), [0, 0, 0, 1], 1.0)
    places = edit.reshape(_indices(edit, layer, range(layer.rows.outputs), range(layer.columns.outputs)), 0, 1, -1)
    indices = edit.reshape(edit("Add", places, np.arange(layer.channels)[:, None] * area), 0, -1)
    indices = edit("Pad", indices, [0, 0, 0, filler], layer.channels * area)
    patches = edit.reshape(edit("Gather", flat, indices, axis=1), -1, layer.patch_size + filler)

    bias = edit.reshape(layer.bias or np.zeros(layer.out_channels), -1, 1)
    kernel = edit("Concat", edit.reshape(layer.kernel, layer.out_channels, -1), bias, axis=1)
    result = edit("MatMul", patches, edit.transpose(edit("Pad", kernel, [0, 0, 0, filler - 1]), 1, 0))
    result = edit("Relu", result) if layer.relu else result
    result = edit.reshape(result, -1, layer.rows.outputs, layer.columns.outputs, layer.out_channels)
    return edit.transpose(result, 0, 3, 1, 2)


def _pad(edit: Editor, features: ir.Value, layer: Convolution, row_axis: int) -> tuple[ir.Value, int]:
    """The features with their margins, and how many places they then have."""
    pads = np.zeros((2, 4), np.int64)
    pads[:, row_axis], pads[:, row_axis + 1] = _margins(layer.rows), _margins(layer.columns)
    area = _padded_size(layer.rows) * _padded_size(layer.columns)
    return edit("Pad", features, pads.ravel()) if pads.any() else features, area


def _indices(edit: Editor, layer: Convolution, rows: Sequence[int], columns: Sequence[int]) -> ir.Value:
    """Each patch's pixels, [places, kernel rows, kernel columns]. Summed at load, the table keeps the file small."""
    width = _padded_size(layer.columns)
    corners = edit("Add", np.array(rows)[:, None] * layer.rows.stride * width, np.array(columns) * layer.columns.stride)
    window = edit("Add", np.arange(layer.rows.kernel)[:, None] * width, np.arange(layer.columns.kernel))
    return edit("Add", edit.reshape(corners, -1, 1, 1), window)


def _padded_size(axis: Axis) -> int:
    return axis.inputs + sum(_margins(axis))


def _margins(axis: Axis) -> tuple[int, int]:
    return axis.padding, max(0, (axis.outputs - 1) * axis.stride + axis.kernel - axis.padding - axis.inputs)
