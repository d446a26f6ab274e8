"""ONNX Runtime on CUDA."""

import contextlib
import io
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from capsserve.bundle import Bundle
from capsserve.bundle.manifest import Manifest
from capsserve.errors import BackendError
from capsserve.tensors import Floats, Outputs, slice_outputs

from ..base import one_line
from ..batches import join, pad, padded_sizes, split
from ..devices import Gpu
from ..self_check import self_check
from .sessions import Sessions, encoders, open_session, session_options

CUDA = "CUDAExecutionProvider"

_TUNING = {
    "cudnn_conv_algo_search": "HEURISTIC",  # The default times every algorithm again for each new batch size.
    "prefer_nhwc": "1",  # The layout of tensor cores.
    "use_tf32": "0",  # Float32 in a graph is there for its precision.
}


def cuda_session(graph: bytes, weights: bytes, gpu: Gpu, tuned: bool = True) -> Any:
    """Never a session that has fallen back to the CPU."""
    if CUDA not in onnxruntime.get_available_providers():
        raise BackendError("this ONNX Runtime has no CUDA provider: replace onnxruntime with onnxruntime-gpu")
    remedy = "install the CUDA libraries with pip install 'capsserve[cuda]'"
    options = {"device_id": str(gpu.index)} | (_TUNING if tuned else {})
    try:
        # It reports missing libraries on standard output, which is for results.
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
            session = open_session(graph, weights, session_options(1), [(CUDA, options)])
    except Exception as error:
        raise BackendError(f"the CUDA provider did not start ({one_line(error)}): {remedy}") from error
    if CUDA not in session.get_providers():
        raise BackendError(f"the CUDA provider did not load: {remedy}")
    return session


def open_on_cuda(bundle: Bundle, gpu: Gpu) -> "BoundBackend":
    graph = encoders(bundle)[0]
    session = cuda_session((bundle.folder / graph.file).read_bytes(), bundle.weights_path.read_bytes(), gpu)
    return BoundBackend(bundle, session, gpu.device, padded_sizes(graph.gpu_chunk))


class BoundBackend(Sessions):
    """Runs a session on buffers that stay on its device, one set for each batch size."""

    name = "onnxruntime"

    def __init__(self, bundle: Bundle, session: Any, device: str, sizes: Sequence[int]) -> None:
        super().__init__(bundle)
        self.device, self.precision = device, encoders(bundle)[0].precision
        self._encoder = session
        self._buffers = [_Buffers(session, bundle.manifest, device, size) for size in sizes]
        self._lock = threading.Lock()
        self_check(self, bundle, sizes)

    def infer(self, batch: Floats) -> Outputs:
        return join(map(self._run, split(batch, self._buffers[-1].size)))

    def _run(self, piece: Floats) -> Outputs:
        buffers = next(buffers for buffers in self._buffers if buffers.size >= len(piece))
        with self._lock:
            buffers.image.update_inplace(pad(piece, buffers.size))
            buffers.binding.synchronize_inputs()
            self._encoder.run_with_iobinding(buffers.binding)
            buffers.binding.synchronize_outputs()
            outputs: Outputs = {"scores": buffers.scores.numpy().copy(), "poses": buffers.poses.numpy().copy()}
        return slice_outputs(outputs, 0, len(piece))


class _Buffers:
    def __init__(self, session: Any, manifest: Manifest, device: str, size: int) -> None:
        kind, _, index = device.partition(":")

        def allocate(*shape: int) -> Any:
            return onnxruntime.OrtValue.ortvalue_from_shape_and_type([size, *shape], np.float32, kind, int(index or 0))

        self.size = size
        self.image = allocate(*manifest.input_size)
        self.scores = allocate(*manifest.output_shapes["scores"])
        self.poses = allocate(*manifest.output_shapes["poses"])
        self.binding = session.io_binding()
        self.binding.bind_ortvalue_input("image", self.image)
        self.binding.bind_ortvalue_output("scores", self.scores)
        self.binding.bind_ortvalue_output("poses", self.poses)
