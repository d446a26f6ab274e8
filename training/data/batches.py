"""What the training loop asks of its data."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor


class Batch(NamedTuple):
    images: Tensor  # [N, C, H, W] in 0..1.
    sources: Tensor  # [N, S, C, H, W]: each digit alone, the reconstruction targets. S is 1 or 2.
    labels: Tensor  # [N, S] int64, -1 where a digit is absent.


class LineBatch(NamedTuple):
    images: Tensor  # [N, 1, 32, W]
    labels: Tensor  # [N, S] int64, filled up with -1.
    boxes: Tensor  # [N, S, 4]: left, right, top and bottom, in the image's pixels. NaN where they are not known.
    upside_down: Tensor  # [N] bool
    unlabelled: Tensor  # [N, classes] bool: what may be written on a line and yet is left out of its labels.
    overlapping: Tensor  # [N] bool: two digits on top of each other.


class TileBatch(NamedTuple):
    images: Tensor  # [N, 2, H, W]
    ink: Tensor  # [N, H, W]. Below 0 where it is not known.
    maps: Tensor  # [N, maps, H / 4, W / 4]: the line maps.
    known: Tensor  # As `maps`: 1 where a value counts. What describes a line counts only in and around it.


AnyBatch = Batch | LineBatch | TileBatch


class Sampler(Protocol):
    def draw(self, size: int, generator: torch.Generator) -> AnyBatch:
        """A batch on the generator's device that depends on the generator alone, which makes resuming exact.

        Batches should come in few shapes, each of which is compiled for.
        Nothing should wait for a GPU: its work is queued steps ahead.
        """
