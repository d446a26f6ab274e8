"""ONNX Runtime on the CPU."""

from concurrent.futures import ThreadPoolExecutor

from capsserve.bundle import Bundle
from capsserve.tensors import Floats, Outputs, slice_outputs

from .batches import cpu_piece, join, pad, split
from .sessions import Sessions, encoders, run_encoder

# Whole chunks side by side scale better than threads within each operator. Past this many, a batch of 64 would
# leave cores idle, so further threads work inside the operators.
_MAX_LANES = 4


class OnnxCpuBackend:
    name = "onnxruntime"
    device = "cpu"

    def __init__(self, bundle: Bundle, threads: int) -> None:
        self._encoders = encoders(bundle)
        self._sessions = Sessions(bundle)
        self._threads = threads
        lanes = min(threads, _MAX_LANES)
        self._lanes = ThreadPoolExecutor(lanes, "capsserve-infer") if lanes > 1 else None
        self._lane_threads = threads - lanes + 1  # A session's count includes its caller; the lanes share the rest.
        self._sessions.get(self._encoders[0], threads)

    def infer(self, batch: Floats) -> Outputs:
        size = cpu_piece(self._encoders[-1])
        pieces = split(batch, size)
        whole = len(batch) // size
        if self._lanes is None or whole < 2:
            return join(self._run(piece, self._threads) for piece in pieces)
        results = list(self._lanes.map(lambda piece: self._run(piece, self._lane_threads), pieces[:whole]))
        return join([*results, *(self._run(rest, self._threads) for rest in pieces[whole:])])

    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        return self._sessions.reconstruct(poses, mask)

    def _run(self, piece: Floats, threads: int) -> Outputs:
        graph = next((graph for graph in reversed(self._encoders) if graph.min_batch <= len(piece)), self._encoders[0])
        session, size = self._sessions.get(graph, threads), cpu_piece(graph)
        results = (run_encoder(session, pad(part, size) if graph.pad else part) for part in split(piece, size))
        return slice_outputs(join(results), 0, len(piece))
