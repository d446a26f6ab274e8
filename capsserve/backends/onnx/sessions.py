"""Open a bundle's graphs in ONNX Runtime."""

import ctypes
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime

from capsserve.bundle import WEIGHTS_FILE, Bundle
from capsserve.bundle.graphs import Graph, Role, Target
from capsserve.errors import BackendError, BundleError
from capsserve.tensors import Floats, Outputs

from ..base import one_line
from ..batches import split

Provider = str | tuple[str, Mapping[str, str]]

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4  # Errors reach us as exceptions; logged as well, they would bury our one line.


def session_options(threads: int, target: Target = "cpu") -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Long enough to bridge the gap between two operators. Any longer takes cores from decoding.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "100")
    if target != "cpu":  # A GPU's int8 weights use all 8 bits, which overflow the fast kernels of x86 without VNNI.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return options


def open_session(graph: bytes, weights: bytes, options: Any, providers: Sequence[Provider] = (CPU,)) -> Any:
    if weights:
        options.add_external_initializers_from_files_in_memory([WEIGHTS_FILE], [weights], [len(weights)])
    # With fallback on, a provider that fails is replaced by the CPU's and only a line is printed.
    return onnxruntime.InferenceSession(graph, options, providers=list(providers), enable_fallback=False)


def run_encoder(session: Any, batch: Floats) -> Outputs:
    scores, poses = session.run(["scores", "poses"], {"image": batch})
    return {"scores": scores, "poses": poses}


def encoders(bundle: Bundle, int8: bool = False) -> list[Graph]:
    """The bundle's encoder graphs, by rising `min_batch`; never none. A GPU runs the first.

    Where a bundle has int8 graphs beside others, `int8` chooses between the two.
    """
    graphs = [graph for graph in bundle.manifest.graphs if graph.role == "encoder"]
    if not graphs:
        raise BackendError(f"bundle {bundle.folder} has no ONNX graph: run capsserve export on it")
    preferred = [graph for graph in graphs if (graph.precision == "int8") == int8]
    return sorted(preferred or graphs, key=lambda graph: graph.min_batch)


class Sessions:
    """What the back ends that read ONNX share: CPU sessions, and the rarely used graphs that always run in them.

    Each session is opened on first use, since transforming a large network's weights takes a moment. The files are
    read at once, so that a bundle replaced on disk cannot mix into a model that is already loaded.
    """

    granularity = 1

    def __init__(self, bundle: Bundle) -> None:
        self._graphs = bundle.manifest.graphs
        self._folder = bundle.folder
        self._weights = bundle.weights_path.read_bytes()
        self._contents = {graph.file: (bundle.folder / graph.file).read_bytes() for graph in self._graphs}
        self._locks = {graph.file: threading.Lock() for graph in self._graphs}
        self._open: dict[tuple[str, int], Any] = {}

    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        drawn: Floats = self._session(self._graph("decoder"), 1).run(None, {"poses": poses, "mask": mask})[0]
        return drawn

    def draws(self, batch: Floats) -> Floats:
        graph = self._graph("draws")
        session = self._session(graph, 1)
        return np.concatenate([session.run(None, {"image": piece})[0] for piece in split(batch, graph.chunk)])

    def _graph(self, role: Role) -> Graph:
        for graph in self._graphs:
            if graph.role == role:
                return graph
        raise BackendError(f"bundle {self._folder} has no {role} graph: run capsserve export on it")

    def _session(self, graph: Graph, threads: int) -> Any:
        key = graph.file, threads
        with self._locks[graph.file]:
            if key not in self._open:
                options = session_options(threads, graph.target)
                try:
                    self._open[key] = open_session(self._contents[graph.file], self._weights, options)
                except Exception as error:  # ONNX Runtime's exceptions have no base class of their own.
                    raise BundleError(
                        f"ONNX Runtime cannot open {self._folder / graph.file} ({one_line(error)}): export it again"
                    ) from error
                return_freed_memory()
            return self._open[key]


def return_freed_memory() -> None:
    """Transforming the weights leaves hundreds of megabytes of freed blocks, which glibc would keep."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
