"""Which rewrites a trace gets for each target and precision, and how many images it runs at once."""

from dataclasses import dataclass
from functools import partial

from onnx import ModelProto

from capsserve.backends.onnx.folding import fold_constants
from capsserve.bundle import Bundle
from capsserve.bundle.graphs import Graph, Role
from capsserve.bundle.manifest import Manifest
from capsserve.tensors import Floats

from ..passes.any_size import LINE_AXES, TILE_AXES, with_any_size
from ..passes.batch_last import rewrite_convolutions
from ..passes.batch_norm import fold_batch_norm
from ..passes.convolutions import CHUNK, break_even_batch, find_convolutions, plan_convolutions
from ..passes.editing import Editor
from ..passes.half import to_half
from ..passes.middle_axes import speed_up_middle_axes
from ..passes.patches import thin_convolutions_as_products
from ..passes.quantisation import CPU_SCHEME, TENSORRT_SCHEME, quantise
from ..passes.routing import ROUTING_NODE, expand_routing, with_votes, without_votes
from ..settings import ExportSettings
from ..tracing import Trace

_BATCH_ENCODER_FILE = "encoder-batch.onnx"
_MAX_BREAK_EVEN = 12  # Past this, Toom-Cook gains too little for the digits that it loses.

# The most values that one operator may put out in one run, and the most images.
_CPU_LIMITS = 5 * 2**18, 32
_GPU_LIMITS = 2**28, 1024
_SMALL_GPU_LIMITS = 2**25, 256  # For an edge device, and for a bundle that was not made for a GPU.
_WIDE_IMAGES = 4  # Lines or tiles in one int8 run. More are no faster, and their memory is never given back.


@dataclass(frozen=True)
class ExportedGraph:
    graph: Graph
    model: ModelProto


def plain_graph(trace: Trace, role: Role) -> ExportedGraph:
    graph = Graph(
        file=f"{role}.onnx",
        role=role,
        chunk=_chunk(trace, *_CPU_LIMITS),
        gpu_chunk=_chunk(trace, *_SMALL_GPU_LIMITS),
    )
    return ExportedGraph(graph, fold_batch_norm(trace.model))


def cpu_encoders(trace: Trace, manifest: Manifest) -> list[ExportedGraph]:
    """Float32 graphs that point into the weights file: one for a few images and, if a rewrite fits, one for many."""
    plain = plain_graph(trace, "encoder")
    if not manifest.reads_symbols:  # Batch graphs pad to 16 images, and lines and tiles come a few at a time.
        return [ExportedGraph(plain.graph, speed_up_middle_axes(plain.model))]
    few = ExportedGraph(plain.graph, expand_routing(plain.model, with_votes))
    edit = Editor(plain.model)
    plans = plan_convolutions(find_convolutions(edit))
    if break_even_batch(plans) > _MAX_BREAK_EVEN:
        plans = []
    routed = any(node.op_type == ROUTING_NODE for node in plain.model.graph.node)
    # Other routers keep their votes, which may be too many for a whole chunk at once.
    if not routed and not (plans and plain.graph.gpu_chunk >= 4 * CHUNK):
        return [few]
    batching = {"file": _BATCH_ENCODER_FILE, "min_batch": max(2, break_even_batch(plans)), "chunk": CHUNK, "pad": True}
    many = expand_routing(rewrite_convolutions(edit, plans), partial(without_votes, cached=True))
    return [few, ExportedGraph(plain.graph.model_copy(update=batching), many)]


def standalone_encoder(trace: Trace, source: Bundle, settings: ExportSettings, calibration: Floats) -> ExportedGraph:
    """One graph that holds its own weights. Toom-Cook is left out: it is exact only in float32."""
    target, precision = settings.target, settings.precision
    plain = plain_graph(trace, "encoder")
    weights, model = source.weights_path.read_bytes(), plain.model
    if target == "cpu" and source.manifest.reads_lines:
        model = speed_up_middle_axes(model)
    if precision == "int8":
        scheme = CPU_SCHEME if target == "cpu" else TENSORRT_SCHEME
        model = quantise(fold_constants(model, weights), calibration, scheme)
    elif target == "cuda":  # TensorRT has first-layer kernels of its own.
        model = thin_convolutions_as_products(model)
    if precision == "fp16":
        model = to_half(model)
    model = expand_routing(model, with_votes if target == "cpu" else partial(without_votes, half=precision != "fp32"))
    limits = _SMALL_GPU_LIMITS if target in ("cpu", "jetson") else _GPU_LIMITS
    changes = {"target": target, "precision": precision, "gpu_chunk": settings.max_batch or _chunk(trace, *limits)}
    graph, model = plain.graph.model_copy(update=changes), fold_constants(model, weights)
    if (target, precision) == ("cpu", "int8") and not source.manifest.reads_symbols:  # No GPU gets this graph.
        axes = LINE_AXES if source.manifest.reads_lines else TILE_AXES
        graph = graph.model_copy(update={"any_size": True, "chunk": _WIDE_IMAGES})
        return ExportedGraph(graph, with_any_size(model, axes))
    return ExportedGraph(graph, model)


def _chunk(trace: Trace, max_values: int, max_images: int) -> int:
    """The largest power of two within the limits."""
    fitting = max(1, min(max_images, max_values // trace.widest))
    return 1 << (fitting.bit_length() - 1)
