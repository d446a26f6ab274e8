"""Try each back end for real, for `capsserve doctor`. It has to work where ONNX Runtime cannot be imported."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Literal

from capsserve import __version__
from capsserve.bundle import Bundle, open_bundle, shipped_names
from capsserve.cpus import has_int8_dot_product, processor_name, usable_cores
from capsserve.errors import BackendError, BundleError, MissingExtraError

from . import BACKENDS, open_backend
from .base import one_line
from .devices import list_gpus
from .self_check import self_check

# `unavailable` is for what is optional and absent; `broken` for what should work and does not.
Status = Literal["ok", "unavailable", "broken"]

_EXTRAS = {
    "train": "onnxscript",
    "cuda": "nvidia-cudnn-cu13",
    "tensorrt": "tensorrt",
    "rtx": "tensorrt-rtx",
    "ray": "ray",
    "parquet": "pyarrow",
}
_RUNTIME_BUILDS = ("", "-gpu", "-directml", "-openvino", "-qnn", "-rocm", "-migraphx", "-training")


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Status
    detail: str


def diagnose(model: str) -> Iterator[Finding]:
    yield Finding("capsserve", "ok", f"{__version__} on Python {platform.python_version()}, {platform.platform()}")
    int8 = "yes" if has_int8_dot_product() else "no"
    yield Finding("cpu", "ok", f"{processor_name()}, usable cores: {usable_cores()}, int8 dot product: {int8}")
    yield _runtime_packages()
    for extra, package in _EXTRAS.items():
        if version := _version(package):
            yield Finding(f"[{extra}]", "ok", f"{package} {version}")
        else:
            yield Finding(f"[{extra}]", "unavailable", f"not installed: pip install 'capsserve[{extra}]'")
    yield _attempt("shipped models", lambda: ", ".join(open_bundle(name).manifest.name for name in shipped_names()))
    try:
        bundle = open_bundle(model)
    except BundleError as error:
        yield Finding("model", "broken", str(error))
    else:
        yield from _back_ends(bundle)


def _back_ends(bundle: Bundle) -> Iterator[Finding]:
    for backend in ("onnxruntime", "torch"):
        yield _attempt(f"{backend} on cpu", partial(_run, bundle, backend, "cpu"))
    try:
        gpus = list_gpus()
    except BackendError as error:
        for backend in BACKENDS:
            yield Finding(f"{backend} on cuda", "unavailable", str(error))
    else:
        for gpu in gpus:
            about = gpu.shortfall or f"compute capability {gpu.capability}"
            yield Finding(gpu.device, "unavailable" if gpu.shortfall else "ok", f"{gpu.name}, {about}")
        for backend in BACKENDS:
            yield _attempt(f"{backend} on cuda", partial(_run, bundle, backend, "cuda"), failure="unavailable")
    yield _attempt("auto", partial(_run, bundle, "auto", "auto"))


def _run(bundle: Bundle, backend: str, device: str) -> str:
    opened = open_backend(bundle, backend, device, None)
    self_check(opened, bundle, [1])
    how = f"with {opened.name} on {opened.device} in {opened.precision}"
    return f"runs {bundle.manifest.name} {how}, and matches its stored outputs"


def _attempt(subject: str, check: Callable[[], str], failure: Status = "broken") -> Finding:
    try:
        return Finding(subject, "ok", check())
    except MissingExtraError as error:
        return Finding(subject, "unavailable", str(error))
    except Exception as error:  # A damaged installation fails in any way.
        # The advice to run doctor is wrapped around a GPU's reason.
        reason = error.__cause__ if isinstance(error.__cause__, BackendError) else error
        return Finding(subject, failure, one_line(reason))


def _runtime_packages() -> Finding:
    found = {name: version for build in _RUNTIME_BUILDS if (version := _version(name := f"onnxruntime{build}"))}
    listed = " and ".join(f"{name} {version}" for name, version in found.items())
    if len(found) == 1:
        return Finding("ONNX Runtime", "ok", listed)
    if not found:
        return Finding("ONNX Runtime", "broken", "not installed: install capsserve again")
    remedy = f"pip uninstall {' '.join(found)}, then install capsserve again"
    return Finding("ONNX Runtime", "broken", f"{listed} overwrite each other's files: {remedy}")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
