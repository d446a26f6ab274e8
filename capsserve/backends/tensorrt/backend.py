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
            self._engine = _Engine(library, engine, self._stream, bundle.manifest, self._sizes)
            self_check(self, bundle, self._sizes)

        with self._stream.current():
            store.start(attempt)

    def infer(self, batch: Floats) -> Outputs:
        return join(map(self._run, split(batch, self._sizes[-1])))

    def _run(self, piece: Floats) -> Outputs:
        with self._lock, self._stream.current():
            return self._engine.run(piece)


class _Engine:
    """One execution context for each profile, since changing a context's shape spoils the graph captured from it."""

    def __init__(self, library: Library, content: bytes, stream: Stream, manifest: Manifest, sizes: list[int]) -> None:
        self._library, self._stream = library, stream
        self._runtime = library.require(library.api.Runtime(library.logger), "start its runtime")
        self._engine = library.require(self._runtime.deserialize_cuda_engine(content), "load the engine")
        if self._engine.num_optimization_profiles != len(sizes):
            raise BackendError("the engine was built for other batch sizes")
        self._shapes = {"image": manifest.input_size, **manifest.output_shapes}
        self._buffers = {name: stream.allocate(sizes[-1], *shape) for name, shape in self._shapes.items()}
        self._configs: list[Any] = []  # Each must outlive its context.
        self._contexts = [self._context(profile, size) for profile, size in enumerate(sizes)]
        self._fixed = {
            size: self._replay(context, size) for context, size in zip(self._contexts, sizes[:-1], strict=False)
        }

    def run(self, piece: Floats) -> Outputs:
        rows = len(piece)
        self._buffers["image"].host[:rows] = piece  # Rows past these hold earlier images, which affect nothing.
        replay = next((replay for size, replay in self._fixed.items() if size >= rows), None)
        try:
            if replay:
                replay()
            else:
                self._resize(self._contexts[-1], rows)
                self._enqueue(self._contexts[-1], rows)
        finally:
            self._stream.wait()
        return {
            "scores": self._buffers["scores"].host[:rows].copy(),
            "poses": self._buffers["poses"].host[:rows].copy(),
        }

    def _context(self, profile: int, size: int) -> Any:
        api, require = self._library.api, self._library.require
        if self._library.name == RTX:
            # It compiles kernels while it runs, so only it knows when to capture them.
            config = require(self._engine.create_runtime_config(), "configure its runtime")
            config.cuda_graph_strategy = api.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            self._configs.append(config)
            context = self._engine.create_execution_context(config)
        else:
            context = self._engine.create_execution_context()
        require(context, "make an execution context")
        require(context.set_optimization_profile_async(profile, self._stream.handle), f"select profile {profile}")
        self._resize(context, size)
        for name, buffer in self._buffers.items():
            found = tuple(context.get_tensor_shape(name)), self._engine.get_tensor_dtype(name)
            if found != (buffer.host[:size].shape, api.DataType.FLOAT):
                raise BackendError(f"the engine's {name} is {found[1]} {list(found[0])}, unlike the model's")
            require(context.set_tensor_address(name, buffer.address), f"bind {name}")
        return context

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
