"""Where engines come from: the bundle, then the user's cache, then a new build from the bundle's graph."""

import hashlib
import json
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import onnx
from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path

from capsserve.atomic import write_atomically
from capsserve.bundle import WEIGHTS_FILE, Bundle
from capsserve.errors import BackendError

from ..devices import Gpu
from ..onnx.folding import fold_constants
from ..onnx.sessions import encoders
from .builder import DEFAULT_WORKSPACE_MIB, RTX, BuildSettings, Library, build_engine

_LAYOUT_VERSION = 2  # Of an engine's profiles. It is part of each name, so other releases' engines are never picked up.
_log = logging.getLogger(__name__)


class EngineStore:
    """A TensorRT engine fits one kind of GPU. A TensorRT-RTX engine is portable, and needs none to be built."""

    def __init__(self, bundle: Bundle, library: Library, gpu: Gpu | None, workspace_mib: int | None = None) -> None:
        self._bundle = bundle
        self._library = library
        self._graph = encoders(bundle)[0]
        self.settings = BuildSettings(self._graph.gpu_chunk, workspace_mib or DEFAULT_WORKSPACE_MIB)
        hardware = None if gpu is None or library.name == RTX else (gpu.name, gpu.capability)
        platform = _LAYOUT_VERSION, library.name, library.version, hardware
        files = bundle.manifest.files
        key = _digest(platform, files[WEIGHTS_FILE], files[self._graph.file], self.settings.max_batch)
        self.file_name = f"{library.name}-{self._graph.precision}-{key}.engine"
        cache = user_cache_path("capsserve") / "engines"
        self._cached = cache / self.file_name
        self._timings = cache / f"{library.name}-{_digest(platform)}.timings"
        self._kernels = cache / f"{self.file_name}.{_digest(gpu and gpu.name)}.kernels"
        self._building = _build_lock(cache)

    def start(self, attempt: Callable[[bytes], None]) -> None:
        """Hand engines to `attempt` until one is not refused. A new one is kept only once it has been accepted."""
        shipped = [self._bundle.folder / self.file_name] if self.file_name in self._bundle.manifest.files else []
        refused = {b""}

        def is_accepted(path: Path) -> bool:
            if (engine := _read(path)) not in refused:
                try:
                    attempt(engine)
                    return True
                except BackendError as error:
                    _log.warning("%s does not fit, so it is built again: %s", path, error)
                    refused.add(engine)
            return False

        if any(map(is_accepted, [*shipped, self._cached])):
            return
        with self._building:
            if not is_accepted(self._cached):  # Another worker may have built it while this one waited.
                engine = self.build(lambda line: print(line, file=sys.stderr))
                attempt(engine)
                _keep(self._cached, engine)

    def read_kernels(self) -> bytes:
        return _read(self._kernels)

    def keep_kernels(self, kernels: bytes) -> None:
        if kernels != self.read_kernels():
            _keep(self._kernels, kernels)

    def build(self, progress: Callable[[str], None]) -> bytes:
        model = onnx.load(self._bundle.folder / self._graph.file, load_external_data=False)
        graph = fold_constants(model, self._bundle.weights_path.read_bytes()).SerializeToString()
        with self._building:
            engine, timings = build_engine(self._library, graph, self.settings, _read(self._timings), progress)
            if timings:
                _keep(self._timings, timings)
        return engine


def _build_lock(cache: Path) -> BaseFileLock:
    """TensorRT chooses kernels by timing them, so two builds at once, of any models, would spoil each other."""
    with suppress(OSError):
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock((cache if os.access(cache, os.W_OK) else Path(tempfile.gettempdir())) / "building-engines.lock")


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _keep(path: Path, content: bytes) -> None:
    """A cache that cannot be written, as in a read-only container, only costs time."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        _log.warning("cannot write %s (%s): set XDG_CACHE_HOME to a folder that can be written", path, error.strerror)
