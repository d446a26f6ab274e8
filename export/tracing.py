"""The one step of export that needs PyTorch: trace a network, and run it for comparison."""

import copy
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import onnx_ir
import onnxscript.optimizer
import torch
from onnx import ModelProto
from torch import Tensor, nn
from torch.export import ExportedProgram

from capsserve.backends.torch.cpu import TorchBackend
from capsserve.bundle import Bundle
from capsserve.errors import ExportError
from capsserve.nn.layers import ClassCapsules, PrimaryCapsules
from capsserve.nn.networks import CapsNet, Network
from capsserve.nn.routing.dynamic import DynamicRouter
from capsserve.nn.squash import EPSILON

from .passes.routing import ROUTING_DOMAIN, ROUTING_NODE
from .passes.weights import link_weights

# The oldest set whose Q/DQ nodes take float16. TensorRT 10.0 parses up to 20.
OPSET = 19
_IR_VERSION = 9
EXAMPLE_BATCH = 3  # A size of 0 or 1 would be taken for a constant.


@dataclass(frozen=True)
class Trace:
    model: ModelProto  # It points into the bundle's weights file.
    widest: int  # The most values that one operator puts out for one image.


class Reference(TorchBackend):
    """A bundle's PyTorch network, to trace and to compare with."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle, None)
        self._bundle = bundle

    def trace_encoder(self) -> Trace:
        """Dynamic routing comes out as a single node, for `routing.expand_routing` to write."""
        return self._trace(_mark_routing(self.network), {"image": self._example()}, ["scores", "poses"])

    def trace_decoder(self) -> Trace:
        assert self.network.decoder is not None
        scores, poses = self.network(self._example())
        return self._trace(self.network.decoder, {"poses": poses, "mask": scores}, ["reconstruction"], "decoder.")

    def trace_draws(self) -> Trace:
        assert self._sampler is not None
        return self._trace(self._sampler, {"image": self._example()}, ["draws"])

    def _trace(self, module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], prefix: str = "") -> Trace:
        program, model = _export(module, inputs, outputs)
        simplified = _simplify(model, set(module.state_dict()))
        return Trace(link_weights(simplified, self._bundle.weights_path, prefix), _widest(program))

    def _example(self) -> Tensor:
        return torch.zeros(EXAMPLE_BATCH, *self._bundle.manifest.input_size)


class _UnsquashedCapsules(nn.Module):
    def __init__(self, layer: PrimaryCapsules) -> None:
        super().__init__()
        self.conv = layer.conv

    def forward(self, features: Tensor) -> Tensor:
        grid: Tensor = self.conv(features)
        return grid


class _RoutingNode(nn.Module):
    def __init__(self, layer: ClassCapsules) -> None:
        super().__init__()
        self.transforms = layer.transforms
        self.iterations = layer.router.iterations

    def forward(self, grid: Tensor) -> Sequence[Tensor]:
        batch, (_, classes, dimensions, _) = grid.shape[0], self.transforms.shape
        return torch.onnx.ops.symbolic_multi_out(
            f"{ROUTING_DOMAIN}::{ROUTING_NODE}",
            (grid, self.transforms),
            {"iterations": self.iterations, "epsilon": EPSILON},
            dtypes=(grid.dtype, grid.dtype),
            shapes=((batch, classes, dimensions), (batch, classes)),
            version=1,
        )


def _mark_routing(network: Network) -> nn.Module:
    if not (isinstance(network, CapsNet) and type(network.classes.router) is DynamicRouter):
        return network
    marked = copy.deepcopy(network)
    marked.add_module("primary", _UnsquashedCapsules(marked.primary))
    marked.add_module("classes", _RoutingNode(marked.classes))
    return marked.eval()


def _export(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> tuple[ExportedProgram, onnx_ir.Model]:
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs)
    einsum = torch.ops.aten.einsum.default
    try:
        with quietly():
            program = torch.export.export(module, tuple(inputs.values()), dynamic_shapes=shapes)
            if any(node.target is einsum for node in program.graph.nodes):
                program = program.run_decompositions({einsum: torch.export.default_decompositions()[einsum]})
            exported = torch.onnx.export(
                program,
                input_names=list(inputs),
                output_names=outputs,
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
    except RuntimeError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ExportError(f"PyTorch cannot trace this network for any batch size: {cause}") from error
    assert exported is not None
    return program, exported.model


def _widest(program: ExportedProgram) -> int:
    """The most values that one operator puts out for one image.

    Only the sizes that depend on the batch are symbolic.
    """
    values = (node.meta.get("val") for node in program.graph.nodes)
    sizes = (value.numel() for value in values if isinstance(value, Tensor))
    return max(int(size) for size in sizes if isinstance(size, torch.SymInt)) // EXAMPLE_BATCH


def _simplify(model: onnx_ir.Model, stored: set[str]) -> ModelProto:
    """Fold the tracer's clutter. Stored tensors stay graph inputs, so that no copy of them is folded in."""
    graph = model.graph
    for value in (*graph.inputs, *graph.outputs):
        assert value.shape is not None
        value.shape = onnx_ir.Shape(["batch", *value.shape[1:]])
    for name in [name for name in graph.initializers if name in stored]:
        value = graph.initializers.pop(name)
        value.const_value = None
        graph.inputs.append(value)
    with quietly():
        onnxscript.optimizer.optimize_ir(model)
    proto: ModelProto = onnx_ir.to_proto(model)
    proto.ir_version = _IR_VERSION
    body = proto.graph
    for output in body.output:  # The optimiser may have brought the tracer's name for the axis back.
        output.type.tensor_type.shape.dim[0].dim_param = "batch"
    # The tracer's notes hold stack traces, with the paths of the machine that exported.
    for part in (proto, body, *body.node, *body.input, *body.output, *body.value_info, *body.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return proto


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter warns about its own internals and about torchvision; a user can act on none of it."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
