"""Which of a bundle's graphs a device runs."""

from capsserve.bundle import Bundle
from capsserve.errors import BackendError
from capsserve.graphs import Graph


def encoders(bundle: Bundle, device: str) -> list[Graph]:
    """By rising `min_batch`; never empty."""
    graphs = [graph for graph in bundle.manifest.graphs if graph.role == "encoder" and graph.device == device]
    if not graphs:
        raise BackendError(f"bundle {bundle.folder} has no ONNX graph: run capsserve export on it")
    return sorted(graphs, key=lambda graph: graph.min_batch)
