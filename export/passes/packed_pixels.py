"""An int8 convolution of a grey picture, whose pixels are packed into channels.

A CPU's int8 dot product takes four channels at a time. Here they are two neighbouring pixels, each at full strength
and faint. The faint copy's weights are what rounding took from the others, since a first layer is too sensitive for
seven bits. With channels last, packing the pixels and unpacking the results are mere reshapes.
"""

import math
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from capsserve.tensors import Floats

from .convolutions import Convolution
from .editing import Editor

Step = tuple[NDArray[Any], NDArray[Any]]  # The scale and the zero point of an activation.

_PIXELS, _CHANNELS = 2, 4
_FAINTER = 17  # Divides 255, so the copy of solid ink is exact.


def can_pack(layer: Convolution) -> bool:
    """With a stride, a layer has too few results to gain from it."""
    plain = max(layer.channels, layer.rows.stride, layer.columns.stride, *layer.dilations) == 1
    return plain and layer.columns.outputs % _PIXELS == 0


def packed_convolution(
    edit: Editor, layer: Convolution, kernel: Floats, scales: Floats, bias: NDArray[np.int32], steps: tuple[Step, Step]
) -> ir.Value:
    """The layer's result in integers. `kernel` is in units of `scales`; `steps` are its input's and its result's."""
    rows, columns = layer.rows, layer.columns
    taps = math.ceil((_PIXELS - 1 + columns.kernel) / _PIXELS)
    shifted = np.zeros((_PIXELS, layer.out_channels, 1, rows.kernel, taps * _PIXELS))
    for shift, filters in enumerate(shifted):  # Each pixel of a pack starts a result.
        filters[..., shift : shift + columns.kernel] = kernel
    terms = np.rint(np.stack([shifted, (shifted - np.rint(shifted)) * _FAINTER], axis=-1)).astype(np.int8)
    filters = terms.reshape(-1, rows.kernel, taps, _CHANNELS).transpose(0, 3, 1, 2)

    height, packs = rows.outputs + rows.kernel - 1, columns.outputs // _PIXELS + taps - 1
    below, beyond = height - rows.padding - rows.inputs, packs * _PIXELS - columns.padding - columns.inputs
    padded = edit("Pad", layer.input, [0, 0, rows.padding, columns.padding, 0, 0, below, beyond])
    copied = edit("MatMul", edit.reshape(padded, -1, _PIXELS), np.kron(np.eye(_PIXELS), [1, 1 / _FAINTER]))
    pixels = edit("QuantizeLinear", copied, *steps[0])
    packed = edit.transpose(edit.reshape(pixels, -1, height, packs, _CHANNELS), 0, 3, 1, 2)

    weights = filters, np.tile(scales, _PIXELS), np.zeros(len(filters), np.int8)
    result = edit("QLinearConv", packed, *steps[0], *weights, *steps[1], np.tile(bias, _PIXELS))
    unpacked = edit.reshape(edit.transpose(result, 0, 2, 3, 1), -1, rows.outputs, columns.outputs, layer.out_channels)
    return edit.transpose(unpacked, 0, 3, 1, 2)
