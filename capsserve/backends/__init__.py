"""ONNX Runtime, TensorRT and PyTorch behind one protocol."""

import logging
import re

from capsserve.bundle import Bundle
from capsserve.cpus import has_int8_dot_product, usable_cores
from capsserve.errors import BackendError, CapsserveError, UsageError, needs_extra

from .base import Backend, one_line
from .devices import Gpu, find_gpu

BACKENDS = ("onnxruntime", "tensorrt", "torch")
PRECISIONS = ("fp32", "int8")

_MAX_THREADS = 1024
_CPU_INT8 = "cpu", "int8"
_log = logging.getLogger(__name__)


def open_backend(bundle: Bundle, backend: str, device: str, threads: int | None, precision: str = "auto") -> Backend:
    """Open a bundle on a back end.

    `auto` takes the first that works, fastest first. What was asked for by name is used, or it is an error.
    """
    check_arguments(backend, device, threads, precision)
    opened = _open_on_device(bundle, backend, device, threads, precision)
    if precision not in ("auto", opened.precision):
        raise UsageError(
            f"{bundle.manifest.name} runs in {opened.precision} with {opened.name} on {opened.device}, not in "
            f"{precision}: leave precision out, or load the result of capsserve export --precision {precision}"
        )
    return opened


def _open_on_device(bundle: Bundle, backend: str, device: str, threads: int | None, precision: str) -> Backend:
    if device == "cpu" or (device == "auto" and precision == "int8" and _has_int8_for_cpu(bundle)):
        return _open_on_cpu(bundle, backend, threads, precision)
    gpu = None
    try:
        gpu = find_gpu(device)
        return _open_on_gpu(bundle, backend, gpu)
    except BackendError as error:
        if device != "auto" or backend == "tensorrt":
            raise BackendError(
                f"cannot run {bundle.manifest.name} on a GPU: {error}; see capsserve doctor, "
                "or use --backend auto --device cpu"
            ) from error
        # A GPU that stays idle is worth a word; that there is none is not.
        _log.log(logging.WARNING if gpu else logging.INFO, "%s runs on the CPU: %s", bundle.manifest.name, error)
    return _open_on_cpu(bundle, backend, threads, precision)


def check_arguments(backend: str, device: str, threads: int | None, precision: str = "auto") -> None:
    if precision not in ("auto", *PRECISIONS):
        raise UsageError(f"precision is {precision!r}: choose from auto, {', '.join(PRECISIONS)}")
    if backend not in ("auto", *BACKENDS):
        raise UsageError(f"backend is {backend!r}: choose from auto, {', '.join(BACKENDS)}")
    if not (isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", device)):
        raise UsageError(f"device is {device!r}: use auto, cpu, cuda or cuda:N")
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MAX_THREADS):
        raise UsageError(f"threads is {threads!r}: give a whole number from 1 to {_MAX_THREADS}")
    if (backend, device) == ("tensorrt", "cpu"):
        raise UsageError("the tensorrt back end runs only on a GPU: use device cuda, or another back end")


def _has_int8_for_cpu(bundle: Bundle) -> bool:
    return any((graph.target, graph.precision) == _CPU_INT8 for graph in bundle.manifest.graphs)


def _open_on_cpu(bundle: Bundle, backend: str, threads: int | None, precision: str) -> Backend:
    if backend == "torch" or (backend == "auto" and not bundle.manifest.graphs):
        with needs_extra("train", "the torch back end" if backend == "torch" else "a bundle without ONNX graphs"):
            from .torch.cpu import TorchBackend
        return TorchBackend(bundle, threads)
    from .onnx.cpu import OnnxCpuBackend

    int8 = precision == "int8" or (precision == "auto" and has_int8_dot_product())
    return OnnxCpuBackend(bundle, threads or usable_cores(), int8)


def _open_on_gpu(bundle: Bundle, backend: str, gpu: Gpu) -> Backend:
    if {(graph.target, graph.precision) for graph in bundle.manifest.graphs if graph.role == "encoder"} == {_CPU_INT8}:
        raise BackendError("its integer convolutions are made for a CPU, so export it with --target tensorrt")
    # PyTorch comes last because it compiles for a minute or so in every new process.
    order = ["tensorrt", "onnxruntime", "torch"]
    if any(graph.target == "cuda" for graph in bundle.manifest.graphs):
        order = ["onnxruntime", "tensorrt", "torch"]
    reasons = []
    for name in order if backend == "auto" else [backend]:
        try:
            opened = _open_named(bundle, name, gpu)
        except CapsserveError as error:
            reasons.append(f"{name}: {error}")
        except Exception as error:  # Drivers and GPU libraries raise exceptions of every kind.
            reasons.append(f"{name}: {type(error).__name__}: {one_line(error)}")
        else:
            _log.info("%s runs on %s (%s) with %s", bundle.manifest.name, gpu.device, gpu.name, name)
            return opened
    raise BackendError("; ".join([*filter(None, [gpu.shortfall]), *reasons]))


def _open_named(bundle: Bundle, name: str, gpu: Gpu) -> Backend:
    if name == "tensorrt":
        with needs_extra("tensorrt", "the tensorrt back end"):
            from .tensorrt.backend import TensorRtBackend
        return TensorRtBackend(bundle, gpu)
    if name == "torch":
        with needs_extra("train", "the torch back end"):
            from .torch.cuda import TorchCudaBackend
        return TorchCudaBackend(bundle, gpu.device)
    from .onnx.cuda import open_on_cuda

    return open_on_cuda(bundle, gpu)
