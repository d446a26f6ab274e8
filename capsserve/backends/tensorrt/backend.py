"""Run a TensorRT or TensorRT-RTX engine, without PyTorch."""

import functools
import logging
import threading
import weakref
from collections.abc import Callable
from typing import Any

from capsserve.bundle import Bundle
from capsserve.bundle.manifest import Manifest
from capsserve.errors import BackendError
from capsserve.tensors import Floats, Outputs

from ..batches import join, split
from ..devices import Gpu
from ..onnx.sessions import Sessions, encoders
from ..self_check import self_check
from .builder import RTX, TENSORRT, Library, is_installed
from .cuda_driver import Stream
from .store import EngineStore

_log = logging.getLogger(__name__)


def library_for(target: str) -> Library:
    """The one that the bundle was exported for if it is installed, else the other."""
    order = (RTX, TENSORRT) if target == "rtx" else (TENSORRT, RTX)
    return Library.load(next(filter(is_installed, order), order[0]))


class TensorRtBackend(Sessions):
    name = "tensorrt"

    def __init__(self, bundle: Bundle, gpu: Gpu) -> None:
        super().__init__(bundle)
        self.device = gpu.device
        self._lock = threading.Lock()
        graph = encoders(bundle)[0]
        self.precision = graph.precision
        library = library_for(graph.target)
        store = EngineStore(bundle, library, gpu)
        self._sizes = store.settings.batch_sizes
        self._stream = Stream(gpu.index)
        weakref.finalize(self, self._stream.close).atexit = False

        def attempt(engine: bytes) -> None:
            self._engine = _Engine(library, engine, self._stream, bundle.manifest, store)
            self_check(self, bundle, self._sizes)
            if self._engine.kernels is not None:
                store.keep_kernels(bytes(self._engine.kernels.serialize()))

        with self._stream.current():
            store.start(attempt)

    def infer(self, batch: Floats) -> Outputs:
        return join(map(self._run, split(batch, self._sizes[-1])))

    def _run(self, piece: Floats) -> Outputs:
        with self._lock, self._stream.current():
            return self._engine.run(piece)


class _Engine:
    """One execution context for each profile, since changing a context's shape spoils the graph captured from it."""

    def __init__(
        self, library: Library, content: bytes, stream: Stream, manifest: Manifest, store: EngineStore
    ) -> None:
        self._library, self._stream, self._store = library, stream, store
        sizes = store.settings.batch_sizes
        self._runtime = library.require(library.api.Runtime(library.logger), "start its runtime")
        self._engine = library.require(self._runtime.deserialize_cuda_engine(content), "load the engine")
        if self._engine.num_optimization_profiles != len(sizes):
            raise BackendError("the engine was built for other batch sizes")
        self._shapes = {"image": manifest.input_size, **manifest.output_shapes}
        self._buffers = {name: stream.allocate(sizes[-1], *shape) for name, shape in self._shapes.items()}
        self._configs: list[Any] = []  # Each must outlive its context.
        self.kernels: Any = None  # What TensorRT-RTX has compiled for this GPU, shared by the contexts.
        self._contexts = {size: self._context(profile, size) for profile, size in enumerate(sizes)}
        self._fixed = {
            size: self._replay(self._contexts[size], size) for size in sizes if store.settings.is_fixed(size)
        }

    def run(self, piece: Floats) -> Outputs:
        rows = len(piece)
        self._buffers["image"].host[:rows] = piece  # Rows past these hold earlier images, which affect nothing.
        replay = next((replay for size, replay in self._fixed.items() if size >= rows), None)
        try:
            if replay:
                replay()
            else:
                context = next(context for size, context in self._contexts.items() if size >= rows)
                self._resize(context, rows)
                self._enqueue(context, rows)
        finally:
            self._stream.wait()
        return {
            "scores": self._buffers["scores"].host[:rows].copy(),
            "poses": self._buffers["poses"].host[:rows].copy(),
        }

    def _context(self, profile: int, size: int) -> Any:
        api, require = self._library.api, self._library.require
        # By default every context would take the memory of the largest profile.
        allocation = api.ExecutionContextAllocationStrategy.ON_PROFILE_CHANGE
        is_rtx = self._library.name == RTX
        context = self._engine.create_execution_context(self._rtx_config(size, allocation) if is_rtx else allocation)
        require(context, "make an execution context")
        require(context.set_optimization_profile_async(profile, self._stream.handle), f"select profile {profile}")
        self._resize(context, size)
        for name, buffer in self._buffers.items():
            found = tuple(context.get_tensor_shape(name)), self._engine.get_tensor_dtype(name)
            if found != (buffer.host[:size].shape, api.DataType.FLOAT):
                raise BackendError(f"the engine's {name} is {found[1]} {list(found[0])}, unlike the model's")
            require(context.set_tensor_address(name, buffer.address), f"bind {name}")
        return context

    def _rtx_config(self, size: int, allocation: Any) -> Any:
        api, require = self._library.api, self._library.require
        config = require(self._engine.create_runtime_config(), "configure its runtime")
        self._configs.append(config)
        config.set_execution_context_allocation_strategy(allocation)
        # It compiles kernels while it runs, so only it knows when to capture them.
        config.cuda_graph_strategy = api.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        # A fixed size is compiled at once, or the self-check would test its fallback kernels. For a range of sizes
        # that would stall a request at each new one.
        strategies = api.DynamicShapesKernelSpecializationStrategy
        eager = self._store.settings.is_fixed(size)
        config.dynamic_shapes_kernel_specialization_strategy = strategies.EAGER if eager else strategies.LAZY
        if self.kernels is None:
            self.kernels = require(config.create_runtime_cache(), "make a runtime cache")
            if stored := self._store.read_kernels():
                self.kernels.deserialize(stored)  # It refuses those of another GPU or driver, and stays empty.
        require(config.set_runtime_cache(self.kernels), "use a runtime cache")
        return config

    def _replay(self, context: Any, size: int) -> Callable[[], None]:
        enqueue = functools.partial(self._enqueue, context, size)
        enqueue()  # The first run after a change of shape does work that cannot be captured.
        self._stream.wait()
        if self._library.name == RTX:
            return enqueue
        try:
            return self._stream.record(enqueue)
        except BackendError as error:
            _log.warning("batch %d runs without a CUDA graph: %s", size, error)
            return enqueue

    def _resize(self, context: Any, rows: int) -> None:
        self._library.require(
            context.set_input_shape("image", (rows, *self._shapes["image"])), f"take a batch of {rows}"
        )

    def _enqueue(self, context: Any, rows: int) -> None:
        self._stream.upload(self._buffers["image"], rows)
        self._library.require(context.execute_async_v3(self._stream.handle), "run the engine")
        self._stream.download(self._buffers["scores"], rows)
        self._stream.download(self._buffers["poses"], rows)
