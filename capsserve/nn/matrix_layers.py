"""The layers of a matrix-capsule network (Hinton, Sabour and Frosst, 2018).

A capsule is a 4x4 pose and an activation. The batch is the last axis throughout, which lets one batched matrix
product write the votes in the very order that routing reads them.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from capsserve.bundle.architecture import POSE_SIDE, CapsuleLayer, Routing

from .layers import at_least_float32
from .routing import build_router
from .routing.base import BatchNormByType, Router
from .routing.uncertainty import UncertaintyRouter
from .windows import Windows

_ENTRIES = POSE_SIDE**2


class Capsules(NamedTuple):
    poses: Tensor  # [types, 16, cells, N]
    activations: Tensor  # [types, 1, cells, N]


class PrimaryMatrices(nn.Module):
    def __init__(self, in_channels: int, layer: CapsuleLayer) -> None:
        super().__init__()
        channels = layer.types * (_ENTRIES + 1)
        self.conv = nn.Conv2d(in_channels, channels, layer.kernel, layer.stride, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, features: Tensor) -> Capsules:
        grid = at_least_float32(self.norm(self.conv(features))).flatten(2).permute(1, 2, 0).contiguous()
        poses, logits = torch.split(torch.unflatten(grid, 0, (-1, _ENTRIES + 1)), [_ENTRIES, 1], dim=1)
        return Capsules(poses, logits.sigmoid())


class ConvolutionalMatrices(nn.Module):
    """Each child in a window votes for each type of parent, through a matrix for its type, its tap and that parent."""

    def __init__(self, types: int, grid: tuple[int, int], layer: CapsuleLayer, routing: Routing) -> None:
        super().__init__()
        windows = Windows(grid, (layer.kernel, layer.kernel), layer.stride)
        self.transforms = _new_transforms(types * windows.taps, layer.types)
        self.router = build_router(routing, types, layer.types, _ENTRIES, windows)
        self.norm = BatchNormByType(layer.types * _ENTRIES, affine=False)  # A mean of many votes is small.

    def forward(self, children: Capsules) -> Capsules:
        transforms = self.transforms * self.router.vote_scale
        if self.training and isinstance(self.router, UncertaintyRouter):
            poses, activations = self.router.route_by_moments(transforms, *children)
            return Capsules(self.norm(poses), activations.unsqueeze(1))
        poses, activations = (self.router.windows.gather(part).flatten(0, 1) for part in children)
        poses, activations = _route(self.router, _vote(transforms, poses), activations)
        return Capsules(self.norm(poses.permute(2, 3, 0, 1)), activations.permute(2, 0, 1).unsqueeze(1))


class ClassMatrices(nn.Module):
    """Every child votes for every class. Positions share their matrices, so each adds its coordinates to its votes."""

    def __init__(self, types: int, grid: tuple[int, int], classes: int, routing: Routing) -> None:
        super().__init__()
        self.transforms = _new_transforms(types, classes)
        self.router = build_router(routing, types, classes, _ENTRIES, Windows(grid, grid))
        coordinates = torch.zeros(*grid, POSE_SIDE, POSE_SIDE)
        rows, columns = ((torch.arange(side) + 0.5) / side - 0.5 for side in grid)
        coordinates[:, :, 0, -1], coordinates[:, :, 1, -1] = rows.unsqueeze(1), columns
        self.coordinates = nn.Buffer(coordinates.reshape(-1, 1, _ENTRIES, 1), persistent=False)

    def forward(self, children: Capsules) -> tuple[Tensor, Tensor]:
        """Poses [N, classes, 16] and scores [N, classes]."""
        scale = self.router.vote_scale
        votes = _vote(self.transforms * scale, children.poses).permute(0, 3, 1, 2, 4).contiguous()
        votes = votes + self.coordinates * scale
        activations = children.activations.flatten(0, 2)[:, None, None]
        poses, scores = _route(self.router, votes.flatten(0, 1).unsqueeze(3), activations)
        return poses.squeeze(0).contiguous(), scores.squeeze(0).contiguous()


def _new_transforms(children: int, parents: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(children, parents, POSE_SIDE, POSE_SIDE) * 0.2)


def _vote(transforms: Tensor, poses: Tensor) -> Tensor:
    """Transforms [I, J, 4, 4] times poses [I, 16, P, N]: votes [I, J, 16, P, N]."""
    children, parents = transforms.shape[:2]
    votes = transforms.flatten(1, 2) @ poses.reshape(children, POSE_SIDE, -1)
    return at_least_float32(votes).reshape(children, parents, *poses.shape[1:])


def _route(router: Router, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
    """Hands votes [I, J, 16, P, N] and activations [I, 1, P, N] over in the order that every router takes."""
    poses, activations = router(votes.permute(3, 4, 0, 1, 2), activations.squeeze(1).permute(1, 2, 0))
    return poses, activations
