"""ONNX Runtime on CUDA."""

import contextlib
import io
import re
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from capsserve.bundle import Bundle
from capsserve.bundle.graphs import Graph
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
}
_REMEDY = "install the CUDA and cuDNN libraries with pip install 'capsserve[cuda]'"
_LEFT_TO_THE_CPU = "assigned to the default CPU EP"


def cuda_settings(gpu: Gpu, graph: Graph | None) -> tuple[Any, dict[str, str]]:
    """The session's options and the provider's. A graph that is not ours gets the defaults."""
    provider = {"device_id": str(gpu.index)}
    if graph is None:
        return session_options(1), provider
    options = session_options(1, graph.target)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # Float32 is there for its precision. But without TF32, cuDNN is denied every tensor-core engine, in float16 too.
    return options, provider | _TUNING | ({"use_tf32": "0"} if graph.precision == "fp32" else {})


def cuda_session(content: bytes, weights: bytes, gpu: Gpu, graph: Graph | None = None) -> Any:
    """Never a session that has fallen back to the CPU."""
    if CUDA not in onnxruntime.get_available_providers():
        raise BackendError("this ONNX Runtime has no CUDA provider: replace onnxruntime with onnxruntime-gpu")
    options, provider = cuda_settings(gpu, graph)
    try:
        # It reports missing libraries on standard output, which is for results.
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
            session = open_session(content, weights, options, [(CUDA, provider)])
    except Exception as error:
        # A provider that cannot load leaves every node to the CPU, which looks the same as one that lacks a kernel.
        other = "; if they are installed, use another back end" if _LEFT_TO_THE_CPU in str(error) else ""
        raise BackendError(f"the CUDA provider did not start ({one_line(error)}): {_REMEDY}{other}") from error
    if CUDA not in session.get_providers():
        raise BackendError(f"the CUDA provider did not load: {_REMEDY}")
    return session


def open_on_cuda(bundle: Bundle, gpu: Gpu) -> "BoundBackend":
    graph = encoders(bundle)[0]
    session = cuda_session((bundle.folder / graph.file).read_bytes(), bundle.weights_path.read_bytes(), gpu, graph)
    try:
        return BoundBackend(bundle, session, gpu.device, padded_sizes(graph.gpu_chunk))
    except Exception as error:
        if re.search("cudnn", str(error), re.IGNORECASE):  # It is loaded only by the first convolution.
            raise BackendError(f"the CUDA provider cannot use cuDNN ({one_line(error)}): {_REMEDY}") from error
        raise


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
