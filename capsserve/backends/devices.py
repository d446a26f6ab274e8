"""Ask the NVIDIA driver which GPUs there are. It needs no package, and takes no time where there is no driver."""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any

from capsserve.errors import BackendError

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
_CUDA, _OLDEST_CAPABILITY = 13000, (7, 5)  # Of the builds that the extras install.
_CUDA_12 = "install a CUDA 12 build of PyTorch or TensorRT, and name it with --backend"


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: str
    cuda: int = _CUDA  # The newest version that its driver runs, as 1000 * major + 10 * minor.

    @property
    def device(self) -> str:
        return f"cuda:{self.index}"

    @property
    def shortfall(self) -> str | None:
        """Why the packages of capsserve's extras cannot use it, and what can."""
        if tuple(map(int, self.capability.split("."))) < _OLDEST_CAPABILITY:
            return f"CUDA 13 does not run on compute capability {self.capability}: {_CUDA_12}"
        if self.cuda < _CUDA:
            version = f"{self.cuda // 1000}.{self.cuda % 1000 // 10}"
            return f"its driver runs CUDA {version}, not 13: install driver 580 or later, or {_CUDA_12}"
        return None


def find_gpu(device: str) -> Gpu:
    """The GPU that `cuda:N` names; any other name means the first."""
    gpus = list_gpus()
    index = int(device.partition(":")[2] or 0)
    if index >= len(gpus):
        raise BackendError(f"there is no {device}: this machine has {', '.join(gpu.device for gpu in gpus)}")
    return gpus[index]


def list_gpus() -> list[Gpu]:
    """Never empty: without a GPU the error says why."""
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        raise BackendError(f"no NVIDIA driver is installed ({_DRIVER} cannot be loaded)") from None
    _call(driver, "cuInit", 0)
    count = _read(driver, "cuDeviceGetCount")
    if not count:
        raise BackendError("the NVIDIA driver sees no GPU")
    return [_describe(driver, index) for index in range(count)]


def _describe(driver: ctypes.CDLL, index: int) -> Gpu:
    handle = _read(driver, "cuDeviceGet", index)
    name = ctypes.create_string_buffer(256)
    _call(driver, "cuDeviceGetName", name, len(name), handle)
    capability = (_read(driver, "cuDeviceGetAttribute", attribute, handle) for attribute in _CAPABILITY_ATTRIBUTES)
    cuda = _read(driver, "cuDriverGetVersion")
    return Gpu(index, name.value.decode(errors="replace"), ".".join(map(str, capability)), cuda)


def _read(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    result = ctypes.c_int()
    _call(driver, function, ctypes.byref(result), *arguments)
    return result.value


def _call(driver: ctypes.CDLL, function: str, *arguments: Any) -> None:
    if code := getattr(driver, function)(*arguments):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(code, ctypes.byref(text))
        raise BackendError(f"the NVIDIA driver reports: {(text.value or b'an error').decode()} ({function}: {code})")
