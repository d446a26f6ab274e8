"""Where this process trains: its device and, under `torchrun`, its place among the others."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from capsserve.cpus import usable_cores
from capsserve.errors import BackendError, CapsserveError, UsageError

from ..config.recipe import Recipe

_SUCCESS, _FAILURE = b"+", b"-"


@dataclass(frozen=True)
class Cluster:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that reads and writes the output folder."""
        return self.rank == 0

    def bfloat16(self, recipe: Recipe) -> bool:
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return recipe.cpu_bfloat16 and bool(torch.cpu._is_avx512_bf16_supported())

    def hardware(self, recipe: Recipe) -> str:
        precision = "bfloat16" if self.bfloat16(recipe) else "float32"
        if self.device.type == "cuda":
            return f"{self.size} x {torch.cuda.get_device_name(self.device)}, {precision}"
        threads = self.size * torch.get_num_threads()
        return f"{threads} CPU thread{'s' * (threads > 1)} ({torch.backends.cpu.get_cpu_capability()}), {precision}"

    def mean(self, tensor: Tensor) -> Tensor:
        if self.size == 1:
            return tensor
        total = tensor.clone()
        distributed.all_reduce(total)
        return total / self.size

    def from_leader(self, produce: Callable[[], bytes | None]) -> bytes:
        """Run `produce` on the leader and give every process its bytes or its error, without pickling either."""
        if self.size == 1:
            return produce() or b""
        try:
            reply = _SUCCESS + ((produce() if self.leads else None) or b"")
        except (CapsserveError, OSError) as error:
            self._broadcast(_FAILURE + str(error).encode(errors="replace"))
            raise
        reply = self._broadcast(reply)
        if reply.startswith(_FAILURE):
            raise CapsserveError(reply[1:].decode())
        return reply[1:]

    def _broadcast(self, content: bytes) -> bytes:
        length = torch.tensor([len(content)], device=self.device)
        distributed.broadcast(length, 0)
        buffer = bytearray(content if self.leads else int(length.item()))
        tensor = torch.frombuffer(buffer, dtype=torch.uint8).to(self.device)
        distributed.broadcast(tensor, 0)
        return tensor.cpu().numpy().tobytes()


@contextmanager
def join_cluster(device: str, threads: int | None) -> Iterator[Cluster]:
    # PyTorch's own default follows OMP_NUM_THREADS, which torchrun sets, but not a container's CPU quota.
    torch.set_num_threads(threads or min(torch.get_num_threads(), usable_cores()))
    size = int(os.environ.get("WORLD_SIZE", "1"))
    chosen = _choose_device(device, int(os.environ.get("LOCAL_RANK", "0")))
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
        torch.backends.cudnn.benchmark = True
    if size > 1:
        distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    try:
        yield Cluster(chosen, distributed.get_rank() if size > 1 else 0, size)
    except (MemoryError, RuntimeError) as error:
        # On the CPU, PyTorch has no exception type for this.
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise CapsserveError(f"out of memory on {chosen}: lower batch, or use a smaller network or images") from error
    finally:
        if size > 1:
            distributed.destroy_process_group()


def _choose_device(device: str, local_rank: int) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", device):
        raise UsageError(f"unknown device {device!r}: choose from auto, cpu, cuda or cuda:N")
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(device.partition(":")[2] or local_rank)
    if index >= torch.cuda.device_count():
        raise BackendError(
            f"cannot train on cuda:{index}: PyTorch {torch.__version__} sees {torch.cuda.device_count()} GPU(s); "
            "install a CUDA build of it or use --device cpu"
        )
    return torch.device("cuda", index)
