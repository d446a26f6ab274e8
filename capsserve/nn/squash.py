"""Capsule length and the squashing non-linearity (Sabour, Frosst and Hinton, 2017)."""

import torch
from torch import Tensor

# Keeps the gradient of the square root finite at a zero vector, which a blank image produces.
EPSILON = 1e-12


def length(capsules: Tensor, dim: int = -1) -> Tensor:
    """The norm over the axis that holds each capsule's entries."""
    return torch.sqrt((capsules * capsules).sum(dim) + EPSILON)


def squash(capsules: Tensor, dim: int = -1) -> Tensor:
    """Keep each vector's direction and map its length n to n² / (1 + n²)."""
    squared = (capsules * capsules).sum(dim, keepdim=True)
    return capsules * (torch.sqrt(squared + EPSILON) / (1 + squared))
