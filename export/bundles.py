"""Write a bundle with checked graphs."""

import shutil
from pathlib import Path

import numpy as np

from capsserve.atomic import staged_folder
from capsserve.backends import open_backend
from capsserve.bundle import WEIGHTS_FILE, Bundle, seal_bundle
from capsserve.graphs import Graph

from .editing import serialise
from .errors import ExportError
from .routing import expand_routing, with_votes
from .tracing import Reference


def export_bundle(source: Bundle, out: Path) -> Bundle:
    """Write `source` to the vacant folder `out`, with graphs for the CPU."""
    with staged_folder(out) as draft:
        reference = Reference(source)
        shutil.copyfile(source.weights_path, draft / WEIGHTS_FILE)
        graphs = [Graph(file="encoder.onnx", role="encoder", chunk=4)]
        (draft / "encoder.onnx").write_bytes(serialise(expand_routing(reference.trace_encoder(), with_votes)))
        if decoder := reference.trace_decoder():
            graphs.append(Graph(file="decoder.onnx", role="decoder"))
            (draft / "decoder.onnx").write_bytes(serialise(decoder))
        bundle = seal_bundle(draft, source.manifest.model_copy(update={"graphs": tuple(graphs)}))
        images = np.random.default_rng(0).random((5, *source.manifest.input_size), np.float32)
        found = open_backend(bundle, "onnxruntime", "cpu", 1).infer(images)
        if not np.abs(found["poses"] - reference.infer(images)["poses"]).max() < 1e-4:
            raise ExportError("the graph does not match PyTorch")
    return Bundle(out.resolve(), bundle.manifest)
