"""The few CUDA driver calls that running an engine needs, each with its return code checked."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import driver

from capsserve.errors import BackendError
from capsserve.tensors import Floats


def call(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """The bindings return a code, followed by the result if there is one."""
    code, *result = function(*arguments)
    if code != driver.CUresult.CUDA_SUCCESS:
        raise BackendError(f"{function.__name__} failed with {code.name}")
    return result[0] if result else None


@dataclass(frozen=True)
class Buffer:
    host: Floats  # Pinned, so that copies are asynchronous and can be part of a CUDA graph.
    address: int  # Of its twin on the GPU.


class Stream:
    """A stream of its own on one GPU. It owns what is allocated through it, until `close`."""

    def __init__(self, index: int) -> None:
        call(driver.cuInit, 0)
        self._device = call(driver.cuDeviceGet, index)
        # The primary context is the one that TensorRT, ONNX Runtime and PyTorch share.
        self._context = call(driver.cuDevicePrimaryCtxRetain, self._device)
        self._owned = ExitStack()
        with self.current():
            self._stream = call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self._owned.callback(call, driver.cuStreamDestroy, self._stream)
        self.handle = int(self._stream)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Every other call belongs inside this: a context is current for one thread only."""
        call(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            call(driver.cuCtxPopCurrent)

    def allocate(self, *shape: int) -> Buffer:
        values = ctypes.c_float * math.prod(shape)
        host = call(driver.cuMemHostAlloc, ctypes.sizeof(values), 0)
        self._owned.callback(call, driver.cuMemFreeHost, host)
        device = call(driver.cuMemAlloc, ctypes.sizeof(values))
        self._owned.callback(call, driver.cuMemFree, device)
        array = np.ctypeslib.as_array(values.from_address(int(host))).reshape(shape)
        array.fill(0)
        return Buffer(array, int(device))

    def upload(self, buffer: Buffer, rows: int) -> None:
        call(driver.cuMemcpyHtoDAsync, buffer.address, buffer.host.ctypes.data, buffer.host[:rows].nbytes, self._stream)

    def download(self, buffer: Buffer, rows: int) -> None:
        call(driver.cuMemcpyDtoHAsync, buffer.host.ctypes.data, buffer.address, buffer.host[:rows].nbytes, self._stream)

    def wait(self) -> None:
        call(driver.cuStreamSynchronize, self._stream)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """Capture what `work` puts on the stream as a CUDA graph, and return what replays it."""
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL  # Other models may be running.
        call(driver.cuStreamBeginCapture, self._stream, mode)
        try:
            work()
        finally:
            graph = call(driver.cuStreamEndCapture, self._stream)
            self._owned.callback(call, driver.cuGraphDestroy, graph)
        executable = call(driver.cuGraphInstantiate, graph, 0)
        self._owned.callback(call, driver.cuGraphExecDestroy, executable)
        return lambda: call(driver.cuGraphLaunch, executable, self._stream)

    def close(self) -> None:
        """The primary context stays retained: TensorRT's own objects may outlive this one."""
        with self.current():
            self._owned.close()
