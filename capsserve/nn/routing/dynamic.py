"""Routing by agreement (Sabour, Frosst and Hinton, "Dynamic Routing Between Capsules", 2017)."""

import torch
from torch import Tensor

from ..squash import length, squash
from .base import Router


class DynamicRouter(Router):
    def forward(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Route the votes. `activations` is not read: a vector capsule's is its length, which its votes carry."""
        logits = torch.zeros_like(votes[..., 0])
        for iteration in range(self.iterations):
            coupling = logits.softmax(dim=-1)  # Each child shares itself out among the parents.
            poses = squash((coupling.unsqueeze(-1) * votes).sum(dim=-3))
            if iteration < self.iterations - 1:
                logits = logits + (votes * poses.unsqueeze(-3)).sum(dim=-1)
        return poses, length(poses)


def by_class(transforms: Tensor) -> Tensor:
    """Group transforms [I, J, D, K] by class, as [J, D, I * K]."""
    return transforms.permute(1, 2, 0, 3).flatten(2)


def route_without_votes(capsules: Tensor, transforms: Tensor, iterations: int) -> tuple[Tensor, Tensor]:
    """The same sums, with the capsules weighed first and transformed after, so that no votes travel through memory.

    `transforms` are `by_class`, and the products are in their precision.
    """
    classes, narrow, wide = len(transforms), transforms.dtype, capsules.dtype
    summed = capsules.flatten(1).to(narrow) @ transforms.mT
    total = poses = squash(summed.to(wide) / classes)
    for _ in range(iterations - 1):
        carried = (total.to(narrow) @ transforms).reshape(classes, *capsules.shape)
        coupling = (carried * capsules).sum(-1, keepdim=True).softmax(0)
        poses = squash(((coupling * capsules).flatten(2).to(narrow) @ transforms.mT).to(wide))
        total = total + poses
    poses = poses.transpose(0, 1)
    return poses, length(poses)


ROUTER = DynamicRouter
