"""Which rewrites a traced encoder gets for each target and precision."""

from dataclasses import dataclass
from functools import partial

from onnx import ModelProto

from capsserve.backends.folding import fold_constants
from capsserve.graphs import Graph, Precision, Target
from capsserve.tensors import Floats

from .batch_last import rewrite_convolutions
from .convolutions import CHUNK, break_even_batch, find_convolutions, plan_convolutions
from .editing import Editor
from .half import to_half
from .normalisation import fold_batch_norm
from .patches import thin_convolutions_as_products
from .quantisation import CPU_SCHEME, TENSORRT_SCHEME, quantise
from .routing import ROUTING_NODE, expand_routing, with_votes, without_votes

ENCODER_FILE = "encoder.onnx"
_BATCH_ENCODER_FILE = "encoder-batch.onnx"
_VOTES_CHUNK = 4  # The votes of more images would not stay in the cache.


@dataclass(frozen=True)
class Written:
    graph: Graph
    model: ModelProto


def cpu_encoders(traced: ModelProto) -> list[Written]:
    """Float32 graphs that point into the weights file: one for a few images and, if a rewrite fits, one for many."""
    model = fold_batch_norm(traced)
    plans = plan_convolutions(find_convolutions(Editor(model)))
    if break_even_batch(plans) > CHUNK:
        plans = []
    if not plans and all(node.op_type != ROUTING_NODE for node in model.graph.node):
        return [Written(Graph(file=ENCODER_FILE, role="encoder", chunk=CHUNK), model)]
    few = Graph(file=ENCODER_FILE, role="encoder", chunk=_VOTES_CHUNK)
    many = Graph(
        file=_BATCH_ENCODER_FILE, role="encoder", min_batch=max(2, break_even_batch(plans)), chunk=CHUNK, pad=True
    )
    return [
        Written(few, expand_routing(model, with_votes)),
        Written(many, expand_routing(rewrite_convolutions(model, plans), without_votes)),
    ]


def standalone_encoder(
    traced: ModelProto, weights: bytes, target: Target, precision: Precision, max_batch: int, calibration: Floats | None
) -> Written:
    """One graph that holds its own weights. Toom-Cook is left out: it is exact only in float32."""
    model = fold_batch_norm(traced)
    if precision == "int8":
        assert calibration is not None
        model = quantise(
            fold_constants(model, weights), calibration, CPU_SCHEME if target == "cpu" else TENSORRT_SCHEME
        )
    elif target == "cuda":  # TensorRT has first-layer kernels of its own.
        model = thin_convolutions_as_products(model)
    if precision == "fp16":
        model = to_half(model)
    if target == "cpu":
        model, max_batch = expand_routing(model, with_votes), _VOTES_CHUNK
    else:
        model = expand_routing(model, partial(without_votes, half=precision != "fp32"))
    graph = Graph(file=ENCODER_FILE, role="encoder", target=target, precision=precision, chunk=max_batch)
    return Written(graph, fold_constants(model, weights))
