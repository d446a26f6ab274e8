"""The processor, and how many of its cores this process may really use."""

import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_DESCRIPTION = Path("/proc/cpuinfo")
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores in the affinity mask, or fewer under a container's CPU quota.

    A quota is rounded down: a thread too many gets every thread throttled in the middle of a request.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.floor(min([allowed, *_quotas()])))


def processor_name() -> str:
    described = re.search(r"^model name\s*: (.+)", _read(_DESCRIPTION), re.MULTILINE)
    return described[1] if described else platform.processor() or platform.machine()


def has_int8_dot_product() -> bool:
    """Whether the processor sums products of bytes in one instruction: VNNI on x86, or Arm's dot product."""
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return True
    return bool(re.search(r"\b(avx512_vnni|avx_vnni|asimddp)\b", _read(_DESCRIPTION)))


def _quotas() -> Iterator[float]:
    """The CPU quota, in cores, of our control group and of each one above it."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        path = PurePosixPath(group.lstrip("/"))
        for folder in (_CGROUPS / controllers / level for level in (path, *path.parents)):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # Version 1, or 2.
            fields = " ".join(_read(folder / name) for name in files).split()
            if len(fields) == 2 and all(field.isdigit() for field in fields):
                yield int(fields[0]) / int(fields[1])


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
