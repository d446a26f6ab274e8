"""ONNX Runtime, TensorRT and PyTorch behind one protocol."""

import re

from capsserve.bundle import Bundle
from capsserve.cpus import usable_cores
from capsserve.errors import BackendError, UsageError, needs_extra

from .base import Backend

BACKENDS = ("auto", "onnxruntime", "tensorrt", "torch")


def open_backend(bundle: Bundle, backend: str, device: str, threads: int | None) -> Backend:
    if backend not in BACKENDS:
        raise UsageError(f"backend is {backend!r}: choose from {', '.join(BACKENDS)}")
    if not (isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", device)):
        raise UsageError(f"device is {device!r}: use auto, cpu, cuda or cuda:N")
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise UsageError(f"threads is {threads!r}: give a whole number of 1 or more")
    if backend == "tensorrt" or device.startswith("cuda"):
        raise BackendError("no GPU back end is available")
    if backend == "torch" or (backend == "auto" and not bundle.manifest.graphs):
        with needs_extra("train", "the torch back end"):
            from .torch import TorchBackend
        return TorchBackend(bundle, threads)
    from .onnx_cpu import OnnxCpuBackend

    return OnnxCpuBackend(bundle, threads or usable_cores())
