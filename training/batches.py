"""What the training loop asks of its data."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor


class Batch(NamedTuple):
    images: Tensor  # [N, C, H, W] in 0..1.
    sources: Tensor  # [N, S, C, H, W]: each digit alone, the reconstruction targets. S is 1 or 2.
    labels: Tensor  # [N, S] int64, -1 where a digit is absent.


class Sampler(Protocol):
    def draw(self, size: int, generator: torch.Generator) -> Batch:
        """A batch on the generator's device that depends on the generator alone, which makes resuming exact.

        S must be the same in every batch, and nothing should wait for a GPU: its work is queued steps ahead.
        """
