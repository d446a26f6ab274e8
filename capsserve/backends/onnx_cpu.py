"""ONNX Runtime on the CPU."""

from capsserve.bundle import Bundle
from capsserve.tensors import Floats, Outputs

from .batches import run_in_pieces
from .choice import encoders
from .sessions import Sessions, run_encoder


class OnnxCpuBackend:
    name = "onnxruntime"
    device = "cpu"

    def __init__(self, bundle: Bundle, threads: int) -> None:
        self._encoders = encoders(bundle, "cpu")
        self._sessions = Sessions(bundle, [graph for graph in bundle.manifest.graphs if graph.device == "cpu"], threads)
        self._sessions.get(self._encoders[0])

    def infer(self, batch: Floats) -> Outputs:
        return run_in_pieces(batch, self._encoders[-1].chunk, self._run)

    def reconstruct(self, poses: Floats, mask: Floats) -> Floats:
        return self._sessions.reconstruct(poses, mask)

    def _run(self, piece: Floats) -> Outputs:
        graph = next((graph for graph in reversed(self._encoders) if graph.min_batch <= len(piece)), self._encoders[0])
        session = self._sessions.get(graph)
        return run_in_pieces(piece, graph.chunk, lambda chunk: run_encoder(session, chunk))
