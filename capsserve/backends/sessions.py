"""Open a bundle's graphs in ONNX Runtime."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import onnxruntime

from capsserve.bundle import WEIGHTS_FILE, Bundle
from capsserve.errors import BackendError, BundleError
from capsserve.graphs import Graph
from capsserve.tensors import Floats, Outputs

Provider = str | tuple[str, Mapping[str, str]]

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4  # Errors reach us as exceptions; logged as well, they would bury our one line.


def session_options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Workers spin between the operators of a run, but not between runs, when decoding needs the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def open_session(graph: bytes, weights: bytes, options: Any, providers: Sequence[Provider] = (CPU,)) -> Any:
    if weights:
        options.add_external_initializers_from_files_in_memory([WEIGHTS_FILE], [weights], [len(weights)])
    # With fallback on, a provider that fails is replaced by the CPU's and only a line is printed.
    return onnxruntime.InferenceSession(graph, options, providers=list(providers), enable_fallback=False)


def run_encoder(session: Any, batch: Floats) -> Outputs:
    scores, poses = session.run(["scores", "poses"], {"image": batch})
    return {"scores": scores, "poses": poses}


class Sessions:
    """Each graph's CPU session, opened on first use: folding a large network's weights takes a moment.

    The files are read at once, so that a bundle replaced on disk cannot mix into a model that is already loaded.
    """

    def __init__(self, bundle: Bundle, graphs: Sequence[Graph], threads: int) -> None:
        self._folder = bundle.folder
        self._threads = threads
        self._weights = bundle.weights_path.read_bytes()
        self._contents = {graph.file: (bundle.folder / graph.file).read_bytes() for graph in graphs}
        self._locks = {graph.file: threading.Lock() for graph in graphs}
        self._open: dict[str, Any] = {}
        self._decoder = next((graph for graph in graphs if graph.role == "decoder"), None)

    def get(self, graph: Graph) -> Any:
        with self._locks[graph.file]:
            if graph.file not in self._open:
                try:
                    session = open_session(self._contents[graph.file], self._weights, session_options(self._threads))
                except Exception as error:  # ONNX Runtime's exceptions have no base class of their own.
                    raise BundleError(
                        f"ONNX Runtime cannot open {self._folder / graph.file} ({one_line(error)}): export it again"
                    ) from error
                self._open[graph.file] = session
            return self._open[graph.file]

    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        if self._decoder is None:
            raise BackendError(f"bundle {self._folder} has no decoder graph, so it cannot draw reconstructions")
        drawn: Floats = self.get(self._decoder).run(None, {"poses": poses, "mask": mask})[0]
        return drawn


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())
