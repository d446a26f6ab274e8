"""Keep a step's freed memory for the next step."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # As in glibc's malloc.h.


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and faulting them in again takes a quarter of a step.

    The setting lasts as long as the process, so this is only for one that does nothing but train.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, -1)
