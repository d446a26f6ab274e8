"""ONNX Runtime on the CPU."""

from concurrent.futures import ThreadPoolExecutor

from capsserve.bundle import Bundle
from capsserve.graphs import PAD_MULTIPLE
from capsserve.tensors import Floats, Outputs, slice_outputs

from .batches import join, pad, round_up, split
from .sessions import Sessions, encoders, run_encoder

# Whole chunks side by side scale better than threads within each operator. Past this many, a batch of 64 would
# leave cores idle, so further threads work inside the operators.
_MAX_LANES = 4


class OnnxCpuBackend(Sessions):
    name = "onnxruntime"
    device = "cpu"

    def __init__(self, bundle: Bundle, threads: int) -> None:
        super().__init__(bundle)
        self._encoders = encoders(bundle)
        self._threads = threads
        self._lane_count = min(threads, _MAX_LANES)
        self._lanes = ThreadPoolExecutor(self._lane_count, "capsserve-infer")
        self._session(self._encoders[0], threads)

    def infer(self, batch: Floats) -> Outputs:
        graph = self._encoders[-1]
        share = round_up(-(-len(batch) // self._lane_count), PAD_MULTIPLE if graph.pad else 1)
        pieces = split(batch, min(share, graph.chunk))
        if self._lane_count == 1 or len(pieces) == 1:
            return join(self._run(piece, self._threads) for piece in pieces)
        threads = self._threads - self._lane_count + 1  # A session's count includes its caller.
        return join(self._lanes.map(lambda piece: self._run(piece, threads), pieces))

    def _run(self, piece: Floats, threads: int) -> Outputs:
        graph = next((graph for graph in reversed(self._encoders) if graph.min_batch <= len(piece)), self._encoders[0])
        session = self._session(graph, threads)
        filled = pad(piece, round_up(len(piece), PAD_MULTIPLE)) if graph.pad else piece
        return slice_outputs(join(run_encoder(session, part) for part in split(filled, graph.chunk)), 0, len(piece))
