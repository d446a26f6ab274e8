"""Run a TensorRT engine with what JetPack installs: it has TensorRT's bindings, and none for CUDA."""

import ctypes
import functools
import threading
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BackendError, needs_module
from ..tensors import Floats

_OUTPUTS = "scores", "poses"


class Engine:
    """Its memory on the GPU lasts as long as the process."""

    def __init__(self, path: Path, largest_input: tuple[int, ...]) -> None:
        tensorrt, self._runtime = _tensorrt()
        _enter_context()
        self._engine = self._runtime.deserialize_cuda_engine(path.read_bytes())
        self._context = self._engine and self._engine.create_execution_context()
        if not (self._context and self._context.set_input_shape("image", largest_input)):
            raise BackendError(f"TensorRT {tensorrt.__version__} cannot load {path}: run build_engine.py again")
        self._lock, self._stream = threading.Lock(), ctypes.c_void_p()
        _call("cuStreamCreate", ctypes.byref(self._stream), 0)
        self._addresses = {name: ctypes.c_uint64() for name in ("image", *_OUTPUTS)}
        for name, address in self._addresses.items():
            _call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(self._empty(name).nbytes))
            self._context.set_tensor_address(name, address.value)

    def run(self, images: Floats) -> list[Floats]:
        images = np.ascontiguousarray(images, np.float32)
        with self._lock:
            _enter_context()
            if not self._context.set_input_shape("image", images.shape):
                raise BackendError(f"the engine does not take images of shape {list(images.shape)}")
            _call("cuMemcpyHtoD_v2", self._addresses["image"], *_memory_of(images))
            if not self._context.execute_async_v3(self._stream.value):
                raise BackendError("TensorRT cannot run the engine: its reason is above")
            _call("cuStreamSynchronize", self._stream)
            outputs = [self._empty(name) for name in _OUTPUTS]
            for name, output in zip(_OUTPUTS, outputs, strict=True):
                pointer, size = _memory_of(output)
                _call("cuMemcpyDtoH_v2", pointer, self._addresses[name], size)
        return outputs

    def _empty(self, name: str) -> Floats:
        return np.empty(tuple(self._context.get_tensor_shape(name)), np.float32)


@functools.cache
def _tensorrt() -> tuple[Any, Any]:
    with needs_module("use JetPack's own Python, or --backend onnxruntime"):
        import tensorrt

    return tensorrt, tensorrt.Runtime(tensorrt.Logger(tensorrt.Logger.ERROR))


def _enter_context() -> None:
    """Each thread has a current context of its own."""
    _call("cuCtxSetCurrent", _primary_context())


@functools.cache
def _primary_context() -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", ctypes.byref(device), 0)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


def _memory_of(array: Floats) -> tuple[ctypes.c_void_p, ctypes.c_size_t]:
    return ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)


def _call(function: str, *arguments: object) -> None:
    if code := getattr(_driver(), function)(*arguments):
        raise BackendError(f"the NVIDIA driver's {function} failed with error {code}")


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
