"""Runs a script with stand-ins for JetPack's TensorRT and the driver: host memory, and ONNX Runtime for the engine."""

import ctypes
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime

memory = {}


class Driver:
    def __getattr__(self, name):
        assert name in (
            "cuInit",
            "cuDeviceGet",
            "cuDevicePrimaryCtxRetain",
            "cuCtxSetCurrent",
            "cuStreamCreate",
            "cuStreamSynchronize",
        )
        return lambda *arguments: 0

    def cuMemAlloc_v2(self, address, size):
        block = ctypes.create_string_buffer(size.value)
        address._obj.value = ctypes.addressof(block)
        memory[ctypes.addressof(block)] = block

    def cuMemcpyHtoD_v2(self, target, source, size):
        assert size.value <= len(memory.get(target.value) or memory[source.value])
        ctypes.memmove(target.value, source.value, size.value)

    cuMemcpyDtoH_v2 = cuMemcpyHtoD_v2


class Context:
    def __init__(self, graph):
        self.session, self.addresses = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]), {}
        self.shapes = {each.name: each.shape[1:] for each in (*self.session.get_inputs(), *self.session.get_outputs())}
        self.set_tensor_address = self.addresses.__setitem__

    def set_input_shape(self, name, shape):
        self.rows = shape[0]
        return list(shape[1:]) == self.shapes[name]

    def get_tensor_shape(self, name):
        return self.rows, *self.shapes[name]

    def execute_async_v3(self, stream):
        def view(name):
            return np.frombuffer(memory[self.addresses[name]], np.float32).reshape(-1, *self.shapes[name])[: self.rows]

        view("scores")[:], view("poses")[:] = self.session.run(["scores", "poses"], {"image": view("image")})
        return True


class Logger(str):
    ERROR = "error"


runtime = SimpleNamespace(
    deserialize_cuda_engine=lambda plan: SimpleNamespace(create_execution_context=lambda: Context(plan))
)
sys.modules["tensorrt"] = SimpleNamespace(Logger=Logger, Runtime=lambda logger: runtime, __version__="10.3")
load_library = ctypes.CDLL
ctypes.CDLL = lambda name, *rest, **options: (
    Driver() if name == "libcuda.so.1" else load_library(name, *rest, **options)
)
sys.argv.pop(0)
sys.path[0] = str(Path(sys.argv[0]).parent)
runpy.run_path(sys.argv[0], run_name="__main__")
