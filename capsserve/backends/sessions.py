"""Open a bundle's graphs in ONNX Runtime."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import onnxruntime

from capsserve.bundle import WEIGHTS_FILE, Bundle
from capsserve.errors import BackendError, BundleError
from capsserve.graphs import Graph
from capsserve.tensors import Floats, Outputs

from .base import one_line

Provider = str | tuple[str, Mapping[str, str]]

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4  # Errors reach us as exceptions; logged as well, they would bury our one line.


def session_options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Spinning workers gain a few percent on an idle machine and take cores from decoding on a busy one.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def open_session(graph: bytes, weights: bytes, options: Any, providers: Sequence[Provider] = (CPU,)) -> Any:
    if weights:
        options.add_external_initializers_from_files_in_memory([WEIGHTS_FILE], [weights], [len(weights)])
    # With fallback on, a provider that fails is replaced by the CPU's and only a line is printed.
    return onnxruntime.InferenceSession(graph, options, providers=list(providers), enable_fallback=False)


def run_encoder(session: Any, batch: Floats) -> Outputs:
    scores, poses = session.run(["scores", "poses"], {"image": batch})
    return {"scores": scores, "poses": poses}


def encoders(bundle: Bundle) -> list[Graph]:
    """By rising `min_batch`, and never empty. A GPU runs the first."""
    graphs = [graph for graph in bundle.manifest.graphs if graph.role == "encoder"]
    if not graphs:
        raise BackendError(f"bundle {bundle.folder} has no ONNX graph: run capsserve export on it")
    return sorted(graphs, key=lambda graph: graph.min_batch)


class Sessions:
    """CPU sessions, each opened on first use: transforming a large network's weights takes a moment.

    The files are read at once, so that a bundle replaced on disk cannot mix into a model that is already loaded.
    """

    def __init__(self, bundle: Bundle) -> None:
        graphs = bundle.manifest.graphs
        self._decoder = next((graph for graph in graphs if graph.role == "decoder"), None)
        self._folder = bundle.folder
        self._weights = bundle.weights_path.read_bytes()
        self._contents = {graph.file: (bundle.folder / graph.file).read_bytes() for graph in graphs}
        self._locks = {graph.file: threading.Lock() for graph in graphs}
        self._open: dict[tuple[str, int], Any] = {}

    def get(self, graph: Graph, threads: int) -> Any:
        key = graph.file, threads
        with self._locks[graph.file]:
            if key not in self._open:
                try:
                    self._open[key] = open_session(self._contents[graph.file], self._weights, session_options(threads))
                except Exception as error:  # ONNX Runtime's exceptions have no base class of their own.
                    raise BundleError(
                        f"ONNX Runtime cannot open {self._folder / graph.file} ({one_line(error)}): export it again"
                    ) from error
            return self._open[key]

    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        """Reconstructions are rare and cheap, so they are drawn on one CPU thread wherever the encoder runs."""
        if self._decoder is None:
            raise BackendError(f"bundle {self._folder} has no decoder graph: export it for another target")
        drawn: Floats = self.get(self._decoder, 1).run(None, {"poses": poses, "mask": mask})[0]
        return drawn
