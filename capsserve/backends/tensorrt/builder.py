"""One engine builder for TensorRT 10, TensorRT 11 and TensorRT-RTX. Precision comes from the graph."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from capsserve.errors import BackendError, needs_extra

from ..batches import padded_sizes

TENSORRT = "tensorrt"
RTX = "tensorrt_rtx"
DEFAULT_WORKSPACE_MIB = 4096

_EXTRAS = {TENSORRT: "tensorrt", RTX: "rtx"}
_OLDEST_TENSORRT = 10
_LARGEST_FIXED_BATCH = 16
_SERVED_BATCH = 64  # The most that the service sends by default.


@dataclass(frozen=True)
class BuildSettings:
    max_batch: int
    workspace_mib: int = DEFAULT_WORKSPACE_MIB

    @property
    def batch_sizes(self) -> list[int]:
        """One optimisation profile each, which is tuned for that size and takes none larger."""
        return [size for size in padded_sizes(self.max_batch)[:-1] if size <= _SERVED_BATCH] + [self.max_batch]

    def is_fixed(self, size: int) -> bool:
        """Whether its profile takes that size alone, so that a CUDA graph can replay it."""
        return size <= _LARGEST_FIXED_BATCH and size < self.max_batch


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


class Library:
    """The module `tensorrt` or `tensorrt_rtx`. Most of its calls fail with None or False, and log the reason."""

    _loaded: dict[str, "Library"] = {}

    @classmethod
    def load(cls, name: str) -> "Library":
        """One for each name, because the library keeps the first logger that it is given."""
        if name not in cls._loaded:
            cls._loaded[name] = cls(name)
        return cls._loaded[name]

    def __init__(self, name: str) -> None:
        with needs_extra(_EXTRAS[name], "a TensorRT engine"):
            self.api: Any = importlib.import_module(name)
        self.name = name
        self.version: str = self.api.__version__
        if name == TENSORRT and int(self.version.split(".")[0]) < _OLDEST_TENSORRT:
            raise BackendError(f"TensorRT {self.version} is too old: install {_OLDEST_TENSORRT} or later")
        self._errors: list[str] = []
        self.logger = _collecting_logger(self.api, self._errors)

    def require(self, result: Any, action: str) -> Any:
        reasons = "; ".join(self._errors) or "it gave no reason"
        self._errors.clear()
        if result is None or result is False:
            raise BackendError(f"{self.name} {self.version} cannot {action}: {reasons}")
        return result


def build_engine(
    library: Library, graph: bytes, settings: BuildSettings, timings: bytes, progress: Callable[[str], None]
) -> tuple[bytes, bytes]:
    """The engine for a self-contained graph, and the timing cache `timings` with what this build added."""
    api, require = library.api, library.require
    builder = require(api.Builder(library.logger), "start its builder")
    # Needed on TensorRT 10; from 11 on every network is strongly typed.
    strongly_typed = getattr(api.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = require(
        builder.create_network(0 if strongly_typed is None else 1 << int(strongly_typed)), "make a network"
    )
    parser = api.OnnxParser(network, library.logger)
    if not parser.parse(graph):
        errors = map(parser.get_error, range(parser.num_errors))
        reasons = "; ".join(f"{error.node_operator()} {error.desc()}".strip() for error in errors)
        raise BackendError(f"{library.name} {library.version} cannot parse the graph: {' '.join(reasons.split())}")

    config = require(builder.create_builder_config(), "make a configuration")
    config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, settings.workspace_mib * 2**20)
    config.clear_flag(api.BuilderFlag.TF32)  # Float32 in a graph is there for its precision.
    config.progress_monitor = _phase_monitor(api, progress)
    image = network.get_input(0)
    for size in settings.batch_sizes:
        profile = builder.create_optimization_profile()
        smallest = size if settings.is_fixed(size) else 1
        profile.set_shape(image.name, *((batch, *tuple(image.shape)[1:]) for batch in (smallest, size, size)))
        require(config.add_optimization_profile(profile) >= 0, f"add a profile for batch {size}")

    cache = None if library.name == RTX else _use_timings(library, config, timings)  # TensorRT-RTX times nothing.
    engine = require(builder.build_serialized_network(network, config), "build the engine")
    return bytes(engine), b"" if cache is None else bytes(cache.serialize())


def _use_timings(library: Library, config: Any, timings: bytes) -> Any:
    cache = config.create_timing_cache(timings)
    if cache is None or not config.set_timing_cache(cache, False):  # Damaged, or measured on another GPU.
        cache = library.require(config.create_timing_cache(b""), "make a timing cache")
        library.require(config.set_timing_cache(cache, False), "use a timing cache")
    return cache


def _collecting_logger(api: Any, errors: list[str]) -> Any:
    class Logger(api.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                errors.append(" ".join(message.split()))

    return Logger()


def _phase_monitor(api: Any, progress: Callable[[str], None]) -> Any:
    class Monitor(api.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            if parent is None:
                progress(f"TensorRT: {phase}")

        def step_complete(self, phase: str, step: int) -> bool:
            return True

        def phase_finish(self, phase: str) -> None:
            pass

    return Monitor()
