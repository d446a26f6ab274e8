"""PyTorch on CUDA: compiled, and replayed as CUDA graphs."""

import itertools
import threading
from collections.abc import Callable

import torch
from torch import Tensor

from capsserve.bundle import Bundle
from capsserve.errors import BackendError
from capsserve.tensors import Floats, Outputs

from ..batches import join, padded_sizes, split
from ..onnx.sessions import encoders
from ..self_check import self_check
from .cpu import TorchBackend
from .rewrites import rewrite_for_gpu

Forward = Callable[[Tensor], tuple[Tensor, Tensor]]

_WARM_UP_RUNS = 3
_networks = itertools.count()


def compile_alone(network: Forward, backend: str = "inductor") -> Forward:
    """Dynamo counts recompilations by code object and allows eight, so each network is called through its own."""

    def forward(image: Tensor) -> tuple[Tensor, Tensor]:
        return network(image)

    forward.__code__ = forward.__code__.replace(co_name=f"forward_{next(_networks)}")
    return torch.compile(forward, fullgraph=True, backend=backend)


class TorchCudaBackend(TorchBackend):
    """Float16 for a bundle that was exported in reduced precision, else float32."""

    def __init__(self, bundle: Bundle, device: str) -> None:
        if not torch.cuda.is_available():
            raise BackendError(
                f"PyTorch {torch.__version__} cannot use CUDA: install a CUDA build that suits the driver"
            )
        super().__init__(bundle, None)
        self.device = device
        self._lock = threading.Lock()
        graph = encoders(bundle)[0]
        self.precision = "fp32" if graph.precision == "fp32" else "fp16"
        sizes = padded_sizes(graph.gpu_chunk)
        self._network = rewrite_for_gpu(self.network, half=self.precision == "fp16").to(device)
        compiled = compile_alone(self._network)
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._stream.wait_stream(torch.cuda.current_stream(device))
        # A graph replays the kernels chosen now, so these settings need not outlast the capture.
        with torch.cuda.device(device), torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            # The largest comes first: the first size is compiled for alone, and the rest share a general version.
            replays = [_Replay(compiled, (size, *bundle.manifest.input_size), self._stream) for size in sizes[::-1]]
        self._replays = replays[::-1]
        self_check(self, bundle, sizes)

    def infer(self, batch: Floats) -> Outputs:
        return join(map(self._run, split(batch, self._replays[-1].size)))

    def _run(self, piece: Floats) -> Outputs:
        replay = next(replay for replay in self._replays if replay.size >= len(piece))
        with self._lock, torch.cuda.stream(self._stream):
            return replay.run(piece)


class _Replay:
    """The network at one batch size, with the copies from and to pinned memory inside the graph."""

    def __init__(self, forward: Forward, shape: tuple[int, ...], stream: torch.cuda.Stream) -> None:
        self.size = shape[0]
        self._stream = stream
        self._image = torch.zeros(shape, pin_memory=True)
        self._graph = torch.cuda.CUDAGraph()
        with torch.no_grad(), torch.cuda.stream(stream):
            self._on_gpu = self._image.to(stream.device)
            for _ in range(_WARM_UP_RUNS):
                results = forward(self._on_gpu)
            self._results = [torch.empty(result.shape, pin_memory=True) for result in results]
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._on_gpu.copy_(self._image, non_blocking=True)
                for pinned, result in zip(self._results, forward(self._on_gpu), strict=True):
                    pinned.copy_(result.contiguous(), non_blocking=True)

    def run(self, piece: Floats) -> Outputs:
        self._image.numpy()[: len(piece)] = piece  # Rows past these hold earlier images, which affect nothing.
        self._graph.replay()
        self._stream.synchronize()
        scores, poses = (result.numpy()[: len(piece)].copy() for result in self._results)
        return {"scores": scores, "poses": poses}
