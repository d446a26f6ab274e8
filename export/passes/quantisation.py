"""Int8 convolutions, written as QuantizeLinear and DequantizeLinear nodes around float ones.

Only convolutions with many channels are quantised: they hold nearly all the work, and routing is too sensitive.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import ModelProto
from onnx.utils import Extractor

from capsserve.backends.batches import split
from capsserve.backends.onnx.sessions import open_session, session_options
from capsserve.errors import ExportError
from capsserve.tensors import Floats

from .convolutions import Convolution, find_convolutions
from .editing import Editor, is_constant, operands, serialise
from .rounding import mean_error, round_kernel, sample_patches

_CHUNK = 16
_SMALLEST_RANGE = 1e-6  # A dead filter has no range at all.
_LEAST_SHARE = 0.05
_LARGEST_BIAS = 2**30  # Leaves half of int32 to the products.
_FEWEST_OUTPUTS = 8


@dataclass(frozen=True)
class Scheme:
    unsigned: bool  # Activations are uint8 with a zero point, or else int8 about zero.
    largest_weight: int
    integer_results: bool  # Whether a convolution's bias and result are integers as well.


# Without VNNI, x86 sums pairs of products in 16 bits, which weights past 64 would overflow.
CPU_SCHEME = Scheme(unsigned=True, largest_weight=64, integer_results=True)
TENSORRT_SCHEME = Scheme(unsigned=False, largest_weight=127, integer_results=False)


def quantise(model: ModelProto, images: Floats, scheme: Scheme) -> ModelProto:
    """Quantise a model whose constants are folded. Each activation's range is the one that it takes on `images`."""
    edit = Editor(model)
    convolutions = find_convolutions(edit, dilated_too=True)
    wide = [layer for layer in convolutions if _is_wide(layer)]
    if not wide:
        raise ExportError("this network has no convolution wide enough to gain from int8: use fp32 or fp16")
    activations = dict.fromkeys(layer.input for layer in wide)
    joints = _joints(list(activations)) if scheme.integer_results else []
    if scheme.integer_results:
        activations |= dict.fromkeys(layer.output for layer in wide)
        activations |= dict.fromkeys(value for node in joints for value in _joined(node))
    observed = _observe(model, list(activations), images)
    arrays = {value: value.const_value.numpy() for value in edit.graph.initializers.values() if value.const_value}
    owed = _equalise(convolutions, arrays, observed, joints)
    steps = {value: _step(float(seen.min()), float(seen.max()), scheme) for value, seen in observed.items()}

    replaced = {}
    for layer in convolutions:
        kernel = arrays[layer.kernel]
        scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), _SMALLEST_RANGE) / scheme.largest_weight
        if not _is_wide(layer):
            replaced[layer.kernel] = edit.constant(kernel)
        else:
            patches, units = sample_patches(layer, observed[layer.input]), scales[:, None, None, None]
            integers = round_kernel(kernel / units, scheme.largest_weight, patches)
            if layer.bias:
                drift = mean_error(kernel, integers * units, patches, float(steps[layer.input][0]))
                arrays[layer.bias] = arrays[layer.bias] - drift
            replaced[layer.kernel] = _dequantised(edit, integers, scales)
        if layer.bias and not (_is_wide(layer) and scheme.integer_results):
            replaced[layer.bias] = edit.constant(arrays[layer.bias])
        elif layer.bias:
            scales = scales * steps[layer.input][0]
            integers = np.rint(arrays[layer.bias] / scales).clip(-_LARGEST_BIAS, _LARGEST_BIAS).astype(np.int32)
            replaced[layer.bias] = _dequantised(edit, integers, scales)

    for node in edit:
        for index, value in enumerate(node.inputs):
            node.replace_input_with(index, replaced.get(value, value) if value else None)
        if step := steps.get(result := node.outputs[0]):
            rounded = edit("DequantizeLinear", edit("QuantizeLinear", edit.repeat(node, *node.inputs), *step), *step)
            edit.replace(result, edit("Mul", rounded, owed[result][:, None, None]) if result in owed else rounded)
    return edit.finish()


def _is_wide(layer: Convolution) -> bool:
    """Few outputs mark a head, above all at 1x1: it costs little, and its rounding would go into the answer."""
    return not layer.is_thin and layer.out_channels >= _FEWEST_OUTPUTS * (
        2 if layer.patch_size == layer.channels else 1
    )


def _joints(inputs: list[ir.Value]) -> list[ir.Node]:
    """The sums and enlargements that lead up to these inputs of convolutions. They work on integers too."""
    joints: dict[ir.Node, None] = {}
    while inputs:
        node = inputs.pop().producer()
        if node and node.op_type == "Relu":
            node = operands(node)[0].producer()
        if node and node.op_type in ("Add", "Resize") and node not in joints:
            joints[node] = None
            inputs += _joined(node)
    return list(joints)


def _joined(joint: ir.Node) -> list[ir.Value]:
    return [value for value in operands(joint) if not is_constant(value)]


def _observe(model: ModelProto, activations: list[ir.Value], images: Floats) -> dict[ir.Value, Floats]:
    """Their values on these images, [N, channels, rows, columns]."""
    names = [str(value.name) for value in activations]
    probe = Extractor(model).extract_model(["image"], names)
    session = open_session(serialise(probe), b"", session_options(1))
    pieces = [session.run(names, {"image": piece}) for piece in split(images, _CHUNK)]
    return {value: np.concatenate(parts) for value, parts in zip(activations, zip(*pieces, strict=True), strict=True)}


def _equalise(
    convolutions: list[Convolution],
    arrays: dict[ir.Value, Floats],
    observed: dict[ir.Value, Floats],
    joints: list[ir.Node],
) -> dict[ir.Value, Floats]:
    """All channels share one step, so rescale each, in `arrays` and `observed`, to use more of the levels.

    Where a convolution comes next, it undoes the factors, which are then chosen to even out its weights as much as
    the activations. The other factors are returned, for the graph to multiply by. What a joint or several
    convolutions read is left as it is.
    """
    owed = {}
    followers = {layer.input: layer for layer in convolutions if len(layer.input.consumers()) == 1}
    shared = {layer.input for layer in convolutions} - followers.keys()
    shared |= {value for joint in joints for value in _joined(joint)}
    for layer in convolutions:
        if layer.output not in observed or layer.output in shared:
            continue
        factors = _floored(np.abs(observed[layer.output]).max(axis=(0, 2, 3)))
        if follower := followers.get(layer.output):
            factors = np.sqrt(factors / _floored(np.abs(arrays[follower.kernel]).max(axis=(0, 2, 3))))
            arrays[follower.kernel] = arrays[follower.kernel] * factors[:, None, None]
        else:
            owed[layer.output] = factors
        observed[layer.output] /= factors[:, None, None]
        arrays[layer.kernel] = arrays[layer.kernel] / factors[:, None, None, None]
        if layer.bias:
            arrays[layer.bias] = arrays[layer.bias] / factors
    return owed


def _floored(reach: Floats) -> Floats:
    """A channel that the calibration images barely touch keeps some room for other images."""
    floored: Floats = np.maximum(reach, max(_LEAST_SHARE * reach.max(), _SMALLEST_RANGE))
    return floored


def _step(lowest: float, highest: float, scheme: Scheme) -> tuple[NDArray[Any], NDArray[Any]]:
    """The scale and the zero point."""
    lowest, highest = min(lowest, 0), max(highest, _SMALLEST_RANGE)
    if not scheme.unsigned:
        return np.array(max(-lowest, highest) / 127, np.float32), np.array(0, np.int8)
    scale = (highest - lowest) / 255
    return np.array(scale, np.float32), np.array(round(-lowest / scale), np.uint8)


def _dequantised(edit: Editor, integers: NDArray[Any], scales: Floats) -> ir.Value:
    """Store integers, with one scale for each output channel."""
    return edit("DequantizeLinear", integers, scales, np.zeros(len(scales), integers.dtype), axis=0)
