"""Routing by agreement (Sabour, Frosst and Hinton, "Dynamic Routing Between Capsules", 2017)."""

import torch
from torch import Tensor

from ..squash import length, squash
from .base import Router


class DynamicRouter(Router):
    def forward(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """`activations` is not read: a vector capsule's activation is its length, which its votes carry."""
        logits = torch.zeros_like(votes[..., 0])
        for iteration in range(self.iterations):
            coupling = logits.softmax(dim=-1)  # Each child shares itself out among the parents.
            poses = squash((coupling.unsqueeze(-1) * votes).sum(dim=-3))
            if iteration < self.iterations - 1:
                logits = logits + (votes * poses.unsqueeze(-3)).sum(dim=-1)
        return poses, length(poses)


ROUTER = DynamicRouter
