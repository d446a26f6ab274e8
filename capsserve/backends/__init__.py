"""ONNX Runtime, TensorRT and PyTorch behind one protocol."""

from capsserve.bundle import Bundle
from capsserve.errors import needs_extra

from .base import Backend


def open_backend(bundle: Bundle, backend: str, device: str, threads: int | None) -> Backend:
    with needs_extra("train", "the torch back end"):
        from .torch import TorchBackend
    return TorchBackend(bundle, threads)
