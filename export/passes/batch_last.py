"""Convolutions as matrix products on features laid out [rows, columns, channels, batch].

In that layout every step multiplies from the left, so nothing is transposed between steps or between layers, and the
large weights are the operand that ONNX Runtime reads in place instead of repacking on every run.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from .convolutions import Convolution, Plan
from .editing import Editor
from .patches import gather_patches
from .toom_cook import Phase


def rewrite_convolutions(edit: Editor, plans: Sequence[Plan]) -> ModelProto:
    """Write the planned convolutions anew. They must have been found with this editor."""
    writer = _Writer(edit, plans)
    for node in edit:
        if (output := node.outputs[0]) in writer.plans:
            # Where the next layer is rewritten too, nothing reads this and it is dropped.
            edit.replace(output, edit.transpose(writer.write(output), 3, 2, 0, 1))
    return edit.finish()


class _Writer:
    def __init__(self, edit: Editor, plans: Sequence[Plan]) -> None:
        self.plans = {plan.convolution.output: plan for plan in plans}
        self._edit = edit
        self._features: dict[ir.Value, ir.Value] = {}  # Each value's batch-last twin.

    def write(self, output: ir.Value) -> ir.Value:
        plan = self.plans[output]
        layer = plan.convolution
        if plan.phases:
            parts = [self._phase(layer, rows, columns) for rows, columns in plan.phases]
            result = self._finish(layer, parts)
        else:
            result = self._product(layer, range(layer.rows.outputs), range(layer.columns.outputs))
        self._features[output] = self._edit.reshape(
            result, layer.rows.outputs, layer.columns.outputs, layer.out_channels, -1
        )
        return self._features[output]

    def _input(self, layer: Convolution) -> ir.Value:
        if layer.input not in self._features:
            # In two steps, because ONNX Runtime is fast only at moving one axis.
            edit, sizes = self._edit, (layer.rows.inputs, layer.columns.inputs, layer.channels)
            flat = edit("Flatten", edit.transpose(layer.input, 0, 2, 3, 1))
            self._features[layer.input] = edit.reshape(edit.transpose(flat, 1, 0), *sizes, -1)
        return self._features[layer.input]

    def _input_at(self, layer: Convolution, rows: list[int], columns: list[int]) -> ir.Value:
        if (len(rows), len(columns)) == (layer.rows.inputs, layer.columns.inputs):
            return self._input(layer)
        before = self.plans.get(layer.input)
        if before and not before.phases:
            # Computing the layer before at just these places saves a copy, and skips the places that no phase reads.
            return self._product(before.convolution, rows, columns)
        places = self._edit("Add", np.array(rows)[:, None] * layer.columns.inputs, columns)
        flat = self._edit.reshape(self._input(layer), layer.rows.inputs * layer.columns.inputs, -1)
        return self._edit("Gather", flat, places)

    def _product(self, layer: Convolution, rows: Sequence[int], columns: Sequence[int]) -> ir.Value:
        """Multiply the patches, to [places, out_channels, batch]. A 1-wide convolution fuses the bias and the ReLU."""
        edit = self._edit
        patches = gather_patches(edit, self._input(layer), layer, rows, columns)
        kernel = edit.reshape(edit.transpose(layer.kernel, 0, 2, 3, 1), layer.out_channels, -1, 1)
        result = edit("Conv", patches, kernel, *filter(None, [layer.bias]))
        return edit("Relu", result) if layer.relu else result

    def _phase(self, layer: Convolution, rows: Phase, columns: Phase) -> ir.Value:
        """One phase's share of the output, [rows, columns * out_channels * batch]."""
        edit = self._edit
        high, wide = rows.points * rows.tiles, columns.points * columns.tiles
        values = edit.reshape(self._input_at(layer, rows.positions, columns.positions), len(rows.positions), -1)
        values = edit("MatMul", rows.input_transform(), values)
        values = edit("MatMul", columns.input_transform(), edit.reshape(values, high, len(columns.positions), -1))
        places = rows.points, rows.tiles, columns.points, columns.tiles
        values = edit.reshape(values, *places, layer.channels, -1)
        values = edit("MatMul", self._kernel(layer, rows, columns), values)
        values = edit("MatMul", columns.output_transform(), edit.reshape(values, high, wide, -1))
        return edit("MatMul", rows.output_transform(), edit.reshape(values, high, -1))

    def _kernel(self, layer: Convolution, rows: Phase, columns: Phase) -> ir.Value:
        edit = self._edit
        taps = edit.transpose(edit.reshape(layer.kernel, layer.out_channels * layer.channels, -1), 1, 0)
        both = edit("Mul", rows.kernel_transform()[:, None, :, None], columns.kernel_transform()[None, :, None, :])
        kernel = edit("MatMul", edit.reshape(both, rows.points * columns.points, -1), taps)
        return edit.reshape(kernel, rows.points, 1, columns.points, 1, layer.out_channels, -1)

    def _finish(self, layer: Convolution, parts: list[ir.Value]) -> ir.Value:
        edit = self._edit
        result = edit.sum(parts)
        if layer.bias:
            # Broadcasting is slow along a short last axis, so the bias is repeated for each image first.
            bias = edit("Expand", edit.reshape(layer.bias, -1, 1), self._batch_size(layer))
            result = edit(
                "Add", edit.reshape(result, layer.rows.outputs * layer.columns.outputs, -1), edit.reshape(bias, -1)
            )
        return edit("Relu", result) if layer.relu else result

    def _batch_size(self, layer: Convolution) -> ir.Value:
        """Read before the first of the rewritten layers: a later one may never be computed whole."""
        while layer.input in self.plans:
            layer = self.plans[layer.input].convolution
        return self._edit("Shape", layer.input, end=1)
