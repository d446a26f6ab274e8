"""ONNX Runtime on the CPU."""

import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor

from capsserve.bundle import Bundle
from capsserve.bundle.graphs import PAD_MULTIPLE, Graph
from capsserve.tensors import Floats, Outputs, slice_outputs

from ..batches import join, pad, round_up, split
from .sessions import Sessions, encoders, run_encoder

# Pieces of a batch side by side scale better than threads within each operator. Past this many, a batch of 64 would
# be cut too finely, so further threads work inside the operators.
_MAX_LANES = 4


class OnnxCpuBackend(Sessions):
    name = "onnxruntime"
    device = "cpu"

    def __init__(self, bundle: Bundle, threads: int, int8: bool = False) -> None:
        super().__init__(bundle)
        self._encoders = encoders(bundle, int8)
        self.precision = self._encoders[0].precision
        self.granularity = PAD_MULTIPLE if any(graph.pad for graph in self._encoders) else 1
        self._lanes = min(threads, _MAX_LANES)
        self._lane_threads = threads - self._lanes + 1  # A session's count includes its caller; lanes share the rest.
        self._single = self._session(self._encoders[0], threads)

    def infer(self, batch: Floats) -> Outputs:
        if len(batch) == 1:
            return run_encoder(self._single, batch)
        share = math.ceil(len(batch) / self._lanes)
        graph = self._encoder_for(share)
        pieces = split(batch, min(_filled_size(graph, share), graph.chunk))
        if self._lanes == 1 or len(pieces) == 1:
            return join(map(self._run, pieces))
        futures = [_helpers(self._lanes - 1, os.getpid()).submit(self._run, piece) for piece in pieces]
        try:
            # The caller is a lane too. Working from the far end, it never waits for a helper that is slow to wake.
            backwards = zip(futures[::-1], pieces[::-1], strict=True)
            return join([self._run(piece) if future.cancel() else future.result() for future, piece in backwards][::-1])
        finally:
            for future in futures:
                future.cancel()

    def _encoder_for(self, images: int) -> Graph:
        return next((graph for graph in reversed(self._encoders) if graph.min_batch <= images), self._encoders[0])

    def _run(self, piece: Floats) -> Outputs:
        graph = self._encoder_for(len(piece))
        session = self._session(graph, self._lane_threads)
        parts = split(pad(piece, _filled_size(graph, len(piece))), graph.chunk)
        return slice_outputs(join(run_encoder(session, part) for part in parts), 0, len(piece))


@functools.cache
def _helpers(count: int, process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(count, "capsserve-infer")


def _filled_size(graph: Graph, images: int) -> int:
    return round_up(images, PAD_MULTIPLE) if graph.pad else images
