"""The TensorRT back end's own logic, on a simulated GPU: host memory, with ONNX Runtime for the engine.

Every call is also held against NVIDIA's real bindings. Whether a real engine runs is for test_gpu.py to show.
"""

import ctypes
import gc
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from capsserve.backends.devices import Gpu
from capsserve.backends.self_check import read_reference
from capsserve.bundle import open_bundle
from capsserve.errors import BackendError
from tests.export.support import assert_close, plain_session, without_gpu

rtx = pytest.importorskip("tensorrt_rtx")
driver = pytest.importorskip("cuda.bindings.driver")

from capsserve.backends.tensorrt import backend as tensorrt  # noqa: E402
from capsserve.backends.tensorrt import cuda_driver  # noqa: E402

pytestmark = without_gpu

SHAPES = {"image": (1, 36, 36), "scores": (10,), "poses": (10, 16)}


class SimulatedGpu:
    def __init__(self):
        self.memory, self.graphs, self.captured, self.launches, self.failing = {}, [], None, 0, None

    def __getattr__(self, name):
        real = getattr(driver, name)
        if not name.startswith("cu"):
            return real

        def call(*arguments):
            # The real binding converts its arguments, which is the check, and then finds no driver.
            with pytest.raises(RuntimeError):
                real(*arguments)
            if name == self.failing:
                return (driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY,)
            return driver.CUresult.CUDA_SUCCESS, self._do(name, *arguments)

        call.__name__ = name
        return call

    def submit(self, work):
        work() if self.captured is None else self.captured.append(work)

    def _do(self, name, *arguments):
        if name in ("cuMemAlloc", "cuMemHostAlloc"):
            block = ctypes.create_string_buffer(arguments[0])
            self.memory[ctypes.addressof(block)] = block
            return ctypes.addressof(block)
        if name in ("cuMemFree", "cuMemFreeHost"):
            del self.memory[arguments[0]]
        elif name.startswith("cuMemcpy"):
            self.submit(lambda: ctypes.memmove(*arguments[:3]))
        elif name == "cuStreamBeginCapture":
            self.captured = []
        elif name == "cuStreamEndCapture":
            self.graphs, self.captured = [*self.graphs, self.captured], None
            return len(self.graphs)
        elif name == "cuGraphLaunch":
            self.launches += 1
            for work in self.graphs[arguments[0] - 1]:
                work()
        return arguments[0] if name == "cuGraphInstantiate" else 1


def simulated_context(gpu, session, profiles):
    context, addresses, state = mock.create_autospec(rtx.IExecutionContext, instance=True), {}, SimpleNamespace()

    def view(name, rows):
        return np.frombuffer(gpu.memory[addresses[name]], np.float32).reshape(-1, *SHAPES[name])[:rows]

    def run(rows):
        results = session.run(["scores", "poses"], {"image": view("image", rows)})
        view("scores", rows)[:], view("poses", rows)[:] = results

    def set_shape(name, shape):
        state.rows = shape[0]
        return shape[0] in state.profile

    context.set_optimization_profile_async = lambda index, stream: setattr(state, "profile", profiles[index]) or True
    context.set_input_shape = set_shape
    context.get_tensor_shape = lambda name: (state.rows, *SHAPES[name])
    context.set_tensor_address = lambda name, address: addresses.update({name: address}) or True
    context.execute_async_v3 = lambda stream: gpu.submit(lambda rows=state.rows: run(rows)) or True
    assert all(
        hasattr(rtx.IExecutionContext, name) for name in vars(context) if name.startswith(("set_", "get_", "exe"))
    )
    return context


@pytest.fixture(params=["tensorrt", "tensorrt_rtx"])
def open_simulated(request, monkeypatch):
    gpu = SimulatedGpu()
    real_runtime = rtx.Runtime
    monkeypatch.setattr(cuda_driver, "driver", gpu)
    monkeypatch.setattr(tensorrt.EngineStore, "build", lambda store, progress: b"engine")

    def open_backend(answers_like="digits"):
        bundle = open_bundle("digits")
        bundle.manifest.__dict__["graphs"] = [
            graph.model_copy(update={"gpu_chunk": 70}) for graph in bundle.manifest.graphs
        ]
        session = plain_session(open_bundle(answers_like).folder / "encoder.onnx")
        engine = mock.Mock(rtx.ICudaEngine, num_optimization_profiles=5)
        engine.get_tensor_dtype.return_value = rtx.DataType.FLOAT
        gpu.kernels = mock.Mock(rtx.IRuntimeCache, **{"serialize.return_value": b"kernels"})
        config = {"spec_set": rtx.IRuntimeConfig, "create_runtime_cache.return_value": gpu.kernels}
        engine.create_runtime_config.side_effect = lambda: mock.Mock(**config)
        gpu.settings, profiles = [], [[1], [4], [16], range(1, 65), range(1, 71)]
        engine.create_execution_context = lambda how: (
            gpu.settings.append(how) or simulated_context(gpu, session, profiles)
        )
        runtime = mock.Mock(real_runtime, **{"deserialize_cuda_engine.return_value": engine})
        monkeypatch.setattr(rtx, "Runtime", lambda logger: runtime)
        library = tensorrt.Library.load("tensorrt_rtx")
        monkeypatch.setattr(library, "name", request.param)
        monkeypatch.setattr(tensorrt, "library_for", lambda target: library)
        return tensorrt.TensorRtBackend(bundle, Gpu(0, "Simulated", "8.9"))

    yield gpu, open_backend, request.param
    gc.collect()  # Back ends free their memory through the simulation, so they must go before it does.


def test_every_size_runs_in_buffers_that_are_allocated_once_and_freed(open_simulated):
    gpu, open_backend, library = open_simulated
    backend, (images, expected) = open_backend(), read_reference(open_bundle("digits"))
    allocated, launches = set(gpu.memory), gpu.launches
    batches = [np.random.default_rng(size).integers(16, size=size) for size in (3, 1, 18, 66, 75)]
    for rows, found in zip(batches, [backend.infer(images[rows]) for rows in batches], strict=True):
        assert_close(found, {name: values[rows] for name, values in expected.items()})
    assert set(gpu.memory) == allocated
    # 3, 1 and the last 5 of 75 are replayed. TensorRT-RTX captures for itself.
    assert gpu.launches - launches == (3 if library == "tensorrt" else 0)
    del backend
    gc.collect()
    assert not gpu.memory


def test_contexts_take_their_own_profiles_memory_and_rtx_keeps_its_kernels(open_simulated):
    gpu, open_backend, library = open_simulated
    open_backend()
    by_profile = rtx.ExecutionContextAllocationStrategy.ON_PROFILE_CHANGE
    if library == "tensorrt":
        assert gpu.settings == [by_profile] * 5
        return
    for config in gpu.settings:
        config.set_execution_context_allocation_strategy.assert_called_once_with(by_profile)
        config.set_runtime_cache.assert_called_once_with(gpu.kernels)
    strategies = [config.dynamic_shapes_kernel_specialization_strategy.name for config in gpu.settings]
    assert strategies == ["EAGER"] * 3 + ["LAZY"] * 2
    open_backend()
    gpu.kernels.deserialize.assert_called_once_with(b"kernels")


def test_a_wrong_engine_never_serves(open_simulated):
    with pytest.raises(BackendError, match="failed its self-check"):
        open_simulated[1](answers_like="capsnet-multimnist")


def test_a_drivers_error_code_is_named(open_simulated):
    gpu, open_backend, _ = open_simulated
    gpu.failing = "cuMemAlloc"
    with pytest.raises(BackendError, match="cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY"):
        open_backend()
