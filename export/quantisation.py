"""Int8 convolutions, written as QuantizeLinear and DequantizeLinear nodes around float ones.

Only convolutions with many channels are quantised: they hold nearly all the work, and routing is too sensitive.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper, numpy_helper
from onnx.utils import Extractor

from capsserve.backends.batches import split
from capsserve.backends.sessions import open_session, session_options
from capsserve.cpus import usable_cores
from capsserve.tensors import Floats

from .convolutions import find_convolutions
from .editing import Editor, attributes, serialise
from .errors import ExportError

_CHUNK = 16
_SMALLEST_RANGE = 1e-6  # A dead filter has no range at all.


@dataclass(frozen=True)
class Scheme:
    unsigned: bool  # Activations are uint8 with a zero point, or else int8 about zero.
    largest_weight: int
    integer_results: bool  # Whether a convolution's bias and result are integers as well.


# Without VNNI, x86 sums pairs of products in 16 bits, which weights past 64 would overflow.
CPU_SCHEME = Scheme(unsigned=True, largest_weight=64, integer_results=True)
TENSORRT_SCHEME = Scheme(unsigned=False, largest_weight=127, integer_results=False)


def quantise(model: ModelProto, images: Floats, scheme: Scheme) -> ModelProto:
    """`model` has its constants folded. Each activation's range is the one that it takes on `images`."""
    edit = Editor(model)
    layers = [layer for layer in find_convolutions(edit) if not layer.is_thin]
    if not layers:
        raise ExportError("this network has no convolution wide enough to gain from int8: use fp32 or fp16")
    names = [layer.input for layer in layers] + [layer.output for layer in layers if scheme.integer_results]
    steps = {
        name: _step(*extent, scheme)
        for name, extent in _measure_ranges(model, list(dict.fromkeys(names)), images).items()
    }
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    by_kernel = {layer.kernel: layer for layer in layers}

    for node in edit.nodes:
        inputs: list[str] = list(node.input)
        if node.op_type == "Conv" and inputs[1] in by_kernel:
            kernel, *bias = (numpy_helper.to_array(stored[name]) for name in inputs[1:])
            scales = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), _SMALLEST_RANGE) / scheme.largest_weight
            inputs[1] = _integers(edit, kernel, scales, np.int8)
            if bias and scheme.integer_results:
                inputs[2] = _integers(edit, bias[0], scales * steps[inputs[0]][0], np.int32)
        outputs = [f"{name}.exact" if name in steps else name for name in node.output]
        edit.keep(helper.make_node(node.op_type, inputs, outputs, domain=node.domain, **attributes(node)))
        for name in filter(steps.__contains__, node.output):
            edit("DequantizeLinear", edit("QuantizeLinear", f"{name}.exact", *steps[name]), *steps[name], output=name)
    return edit.finish()


def _measure_ranges(model: ModelProto, names: list[str], images: Floats) -> dict[str, tuple[float, float]]:
    probe = Extractor(model).extract_model(["image"], names)
    session = open_session(serialise(probe), b"", session_options(usable_cores()))
    extents = np.array(
        [
            [(value.min(), value.max()) for value in session.run(names, {"image": piece})]
            for piece in split(images, _CHUNK)
        ]
    )
    return dict(zip(names, zip(extents[..., 0].min(axis=0), extents[..., 1].max(axis=0), strict=True), strict=True))


def _step(lowest: float, highest: float, scheme: Scheme) -> tuple[NDArray[Any], NDArray[Any]]:
    """The scale and the zero point."""
    lowest, highest = min(lowest, 0), max(highest, _SMALLEST_RANGE)
    if not scheme.unsigned:
        return np.array(max(-lowest, highest) / 127, np.float32), np.array(0, np.int8)
    scale = (highest - lowest) / 255
    return np.array(scale, np.float32), np.array(round(-lowest / scale), np.uint8)


def _integers(edit: Editor, values: Floats, scales: Floats, dtype: type[np.signedinteger[Any]]) -> str:
    """With one scale for each output channel."""
    steps = np.rint(values.astype(np.float64) / scales.reshape(-1, *[1] * (values.ndim - 1)))
    integers = steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return edit("DequantizeLinear", integers, scales.astype(np.float32), np.zeros(len(scales), dtype), axis=0)
