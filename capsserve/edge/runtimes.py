"""Run a bundle's networks with TensorRT or ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..errors import BackendError, needs_module
from ..images.tiles import filled
from ..tensors import Floats, Outputs
from .build_engine import BUNDLE, Network, networks
from .engine import Engine
from .versions import require_versions

_Run = Callable[[Floats], list[Floats]]  # From images to scores and poses.


class Runtime:
    """Without a `backend` it takes TensorRT if the engines are built. Without a `role` it loads every network."""

    def __init__(self, backend: str | None = None, engine: Path | None = None, role: str | None = None) -> None:
        require_versions()
        self._networks = {name: each for name, each in networks(engine).items() if role in (None, name)}
        self.backend = backend or ("tensorrt" if engine or (BUNDLE / "model.plan").exists() else "onnxruntime")
        opener = _on_tensorrt if self.backend == "tensorrt" else _on_onnxruntime
        self._runs = {name: opener(network) for name, network in self._networks.items()}

    def run(self, role: str, images: Floats) -> Outputs:
        size = self._networks[role].graph["gpu_chunk" if self.backend == "tensorrt" else "chunk"]
        pieces = [self._runs[role](images[start : start + size]) for start in range(0, len(images), size)]
        scores, poses = map(np.concatenate, zip(*pieces, strict=True))
        return {"scores": scores, "poses": poses}

    def find_writing(self, tiles: Floats) -> tuple[Floats, Floats]:
        outputs = self.run("finder", filled(tiles))
        return outputs["scores"], outputs["poses"]


def _on_tensorrt(network: Network) -> _Run:
    if not network.engine.exists():
        raise BackendError(f"{network.engine} is missing: run build_engine.py, or use --backend onnxruntime")
    return Engine(network.engine, (network.graph["gpu_chunk"], *network.input_size)).run


def _on_onnxruntime(network: Network) -> _Run:
    with needs_module("pip install onnxruntime, or run build_engine.py to use TensorRT"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # A GPU's int8 weights use all 8 bits, which overflow the integer kernels of some processors.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(network.checked_graph(), options, providers=["CPUExecutionProvider"])
    return lambda images: session.run(["scores", "poses"], {"image": images})
