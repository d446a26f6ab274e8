"""The line reader: class capsules, reached by dynamic routing, at each column of a line of writing."""

import torch
from torch import Tensor, nn

from capsserve.bundle.architecture import LineArchitecture
from capsserve.images.settings import GEOMETRY_SIZE, SHARPNESS

from .base import Network
from .layers import ConvBlock, at_least_float32
from .squash import length, squash

_VOTE_SCALE = 0.1  # Class capsules start about half as long as they can be.


class LineCapsNet(Network):
    """Lines [N, 1, 32, W] to scores [N, T, classes + 1] and poses [N, T, geometry + D], with T = W / 4 columns."""

    def __init__(self, architecture: LineArchitecture) -> None:
        super().__init__()
        fine, middle, coarse = architecture.stem
        features = architecture.features
        self.stem = nn.Sequential(
            ConvBlock(1, fine, (5, 5), (2, 2)),
            ConvBlock(fine, middle, stride=(2, 2)),
            ConvBlock(middle, middle),
            ConvBlock(middle, coarse, stride=(2, 1)),
            ConvBlock(coarse, coarse),
            ConvBlock(coarse, features, (4, 1)),
        )
        self.context = nn.ModuleList(
            ConvBlock(features, features, (1, 3), dilation=(1, step)) for step in architecture.dilations
        )
        self.primary = nn.Conv2d(features, architecture.primary_types * architecture.primary_dimensions, 1)
        self.head = ColumnCapsules(architecture) if architecture.iterations else PlainHead(architecture)
        self.geometry = nn.Sequential(ConvBlock(features, fine, (1, 1)), nn.Conv2d(fine, GEOMETRY_SIZE, 1))
        self.overlap = nn.Conv2d(features, 1, 1) if architecture.tells_overlap else None
        self.decoder = None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.stem(image)
        for layer in self.context:
            features = features + layer(features)
        scores, poses = self.head(at_least_float32(self.primary(features)).squeeze(2))
        geometry = at_least_float32(self.geometry(features)).squeeze(2)
        parts = [geometry[:, :-1], geometry[:, -1:] / SHARPNESS, poses]
        if self.overlap is not None:
            parts.append(at_least_float32(self.overlap(features)).squeeze(2) / SHARPNESS)
        return scores.transpose(1, 2), torch.cat(parts, dim=1).transpose(1, 2)


class ColumnCapsules(nn.Module):
    """Routing by agreement within each column. Parents and columns are the last axes: steps then run on long rows."""

    def __init__(self, architecture: LineArchitecture) -> None:
        super().__init__()
        self.children_shape = architecture.primary_types, architecture.primary_dimensions
        self.parents_shape = architecture.classes + 1, architecture.pose_dimensions
        self.iterations = architecture.iterations
        (types, entries), (parents, dimensions) = self.children_shape, self.parents_shape
        self.transforms = nn.Parameter(torch.randn(types, parents * dimensions, entries) * _VOTE_SCALE)

    def forward(self, primary: Tensor) -> tuple[Tensor, Tensor]:
        """Primary capsules [N, I * entries, T] to scores [N, J, T], and the pose [N, D, T] that they weigh up to."""
        capsules = squash(torch.unflatten(primary, 1, self.children_shape), dim=2)
        transforms = torch.unflatten(self.transforms, 1, self.parents_shape).transpose(1, 2).flatten(1, 2)
        with torch.autocast(primary.device.type, enabled=False):
            votes = torch.unflatten(transforms @ capsules, 2, self.parents_shape[::-1])  # [N, I, D, J, T]
        poses = squash((self._coupling(votes.detach()) * votes).sum(dim=1), dim=1)
        scores = length(poses, dim=1)
        return scores, (scores.square().square().unsqueeze(1) * poses).sum(dim=2)

    def _coupling(self, votes: Tensor) -> Tensor | float:
        """Each child's share for each parent, scaled so that an even split is 1. No gradient flows through it."""
        coupling: Tensor | float = 1.0
        agreed: Tensor | float = 0.0
        for iteration in range(self.iterations - 1):
            agreed = agreed + squash((coupling * votes if iteration else votes).sum(dim=1, keepdim=True), dim=2)
            coupling = (votes * agreed).sum(dim=2, keepdim=True).softmax(dim=3) * self.parents_shape[0]
        return coupling


class PlainHead(nn.Module):
    """The baseline that routing is compared with: one linear layer. It has no poses."""

    def __init__(self, architecture: LineArchitecture) -> None:
        super().__init__()
        entries = architecture.primary_types * architecture.primary_dimensions
        self.logits = nn.Conv1d(entries, architecture.classes + 1, 1)
        self.dimensions = architecture.pose_dimensions

    def forward(self, primary: Tensor) -> tuple[Tensor, Tensor]:
        # At this slope, the logits that the scores stand for are nearly the layer's own.
        scores = torch.sigmoid(at_least_float32(self.logits(torch.relu(primary))) * (4 / SHARPNESS))
        return scores, scores[:, :1].expand(-1, self.dimensions, -1) * 0
