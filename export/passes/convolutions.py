"""Describe a graph's convolutions, and estimate what each way of computing them costs on a CPU."""

import math
from dataclasses import dataclass
from itertools import product

import onnx_ir as ir

from capsserve.bundle.graphs import PAD_MULTIPLE

from .editing import Editor, is_constant, operands, shape
from .toom_cook import Axis, Phase

# Costs are in multiply-adds of a large matrix product. These ratios come from profiles on AVX2.
_WRITE_COST = 6  # For each value that an operator puts out.
_WEIGHT_COST = 14  # For each weight fetched from main memory, once per run.

# Images per run with the batch as the last axis. Fewer wait for the weights to arrive from memory,
# and more push the features out of the cache.
CHUNK = 2 * PAD_MULTIPLE
_MAX_CHUNK_VALUES = 2**24
_MAX_WEIGHTS = 2**26

# With fewer input channels, the transforms cost more than Toom-Cook saves, and a GPU's tensor cores sit idle.
_THIN_CHANNELS = 16


@dataclass(frozen=True)
class Convolution:
    """A convolution, with the ReLU after it if nothing else reads its result."""

    input: ir.Value
    output: ir.Value
    kernel: ir.Value  # [out_channels, channels, rows, columns]
    bias: ir.Value | None
    relu: bool
    channels: int
    out_channels: int
    rows: Axis
    columns: Axis
    dilations: tuple[int, ...]

    @property
    def is_thin(self) -> bool:
        return self.channels < _THIN_CHANNELS

    @property
    def patch_size(self) -> int:
        return self.channels * self.rows.kernel * self.columns.kernel

    @property
    def multiply_adds(self) -> int:
        return self.rows.outputs * self.columns.outputs * self.patch_size * self.out_channels


@dataclass(frozen=True)
class Plan:
    """How to compute one convolution with the batch as the last axis."""

    convolution: Convolution
    phases: tuple[tuple[Phase, Phase], ...]  # Rows and columns. Without any, it is a product with patches.
    work: int  # For each image.
    weights: int
    widest: int  # The most values that one operator puts out for one image.

    def cost(self, images: int) -> int:
        return self.work * images + self.weights * _WEIGHT_COST


def find_convolutions(edit: Editor, dilated_too: bool = False) -> list[Convolution]:
    found = (_describe(node) for node in edit.graph if node.op_type == "Conv")
    return [convolution for convolution in found if convolution and (dilated_too or max(convolution.dilations) == 1)]


def plan_convolutions(convolutions: list[Convolution]) -> list[Plan]:
    """Plans for the layers that gain from Toom-Cook, and for those neighbours that save a change of layout."""
    plans = [plan for plan in map(_cheapest_plan, convolutions) if plan.widest * CHUNK <= _MAX_CHUNK_VALUES]
    wanted = {plan.convolution.input for plan in plans if plan.phases}
    chosen: dict[ir.Value, Plan] = {}
    for plan in plans:
        layer = plan.convolution
        if plan.phases or layer.input in chosen or (layer.is_thin and layer.output in wanted):
            chosen[layer.output] = plan
    return list(chosen.values())


def break_even_batch(plans: list[Plan]) -> int:
    """The number of images that direct convolution gets through in the time of the narrowest planned run."""
    direct = sum(plan.convolution.multiply_adds for plan in plans)
    return math.ceil(sum(plan.cost(PAD_MULTIPLE) for plan in plans) / direct) if plans else PAD_MULTIPLE


def _cheapest_plan(convolution: Convolution) -> Plan:
    tiles = [] if convolution.is_thin else product(convolution.rows.tiles(), convolution.columns.tiles())
    plans = [_patch_plan(convolution), *(_toom_cook_plan(convolution, *tile) for tile in tiles)]
    return min(plans, key=lambda plan: (plan.weights > _MAX_WEIGHTS, plan.cost(CHUNK)))


def _describe(node: ir.Node) -> Convolution | None:
    """The node's convolution, if it is plain: two-dimensional, ungrouped, and with constant weights."""
    features, kernel, *bias = operands(node)
    options = {name: attribute.value for name, attribute in node.attributes.items()}
    before, after = shape(features)[1:], shape(node.outputs[0])[1:]
    if (
        len(before) != 3
        or len(after) != 3
        or 0 in (*before, *after)
        or options.get("group", 1) != 1
        or options.get("auto_pad", "NOTSET") != "NOTSET"
        or not all(map(is_constant, [kernel, *bias]))
    ):
        return None
    readers = node.outputs[0].consumers()
    relu = [reader.op_type for reader in readers] == ["Relu"]
    windows = options["kernel_shape"], options.get("strides", [1, 1]), options.get("pads", [0, 0])
    rows, columns = map(Axis, before[1:], after[1:], *windows)
    output = (readers[0] if relu else node).outputs[0]
    dilations = tuple(options.get("dilations", [1, 1]))
    return Convolution(
        features, output, kernel, next(iter(bias), None), relu, before[0], after[0], rows, columns, dilations
    )


def _patch_plan(convolution: Convolution) -> Plan:
    positions = convolution.rows.outputs * convolution.columns.outputs
    written = positions * convolution.patch_size, positions * convolution.out_channels
    work = convolution.multiply_adds + _WRITE_COST * sum(written)
    return Plan(convolution, (), work, convolution.patch_size * convolution.out_channels, max(written))


def _toom_cook_plan(convolution: Convolution, row_tile: int, column_tile: int) -> Plan:
    phases = tuple(product(convolution.rows.phases(row_tile), convolution.columns.phases(column_tile)))
    phases = tuple(pair for pair in phases if all(phase.positions for phase in pair))
    channels, out_channels = convolution.channels, convolution.out_channels
    steps = []  # How many values each product puts out, and the length of its sums.
    for rows, columns in phases:
        high, wide = rows.points * rows.tiles, columns.points * columns.tiles
        steps += [
            (high * len(columns.positions) * channels, len(rows.positions)),
            (high * wide * channels, len(columns.positions)),
            (high * wide * out_channels, channels),
            (high * convolution.columns.outputs * out_channels, wide),
            (convolution.rows.outputs * convolution.columns.outputs * out_channels, high + _WRITE_COST),
        ]
    if not steps:
        return _patch_plan(convolution)
    work = sum(values * (length + _WRITE_COST) for values, length in steps)
    weights = sum(math.prod(phase.points for phase in pair) for pair in phases) * channels * out_channels
    return Plan(convolution, phases, work, weights, max(values for values, _ in steps))
