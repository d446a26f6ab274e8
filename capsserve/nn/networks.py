"""Whole networks, built from an `Architecture`."""

import math

import torch
from torch import Tensor, nn

from capsserve.architecture import Architecture, CapsuleArchitecture, CnnArchitecture

from .layers import ClassCapsules, Decoder, PrimaryCapsules, build_stem


class Network(nn.Module):
    """Images [N, C, H, W] in 0..1 to scores [N, classes] and poses [N, classes, D]."""

    decoder: Decoder | None


class CapsNet(Network):
    def __init__(self, architecture: CapsuleArchitecture) -> None:
        super().__init__()
        primary, classes, dimensions = architecture.primary, architecture.classes, architecture.pose_dimensions
        rows, columns = architecture.primary_grid
        self.stem, channels = build_stem(architecture.input_size[0], architecture.stem)
        self.primary = PrimaryCapsules(channels, primary)
        self.classes = ClassCapsules(
            rows * columns * primary.types, primary.dimensions, classes, dimensions, architecture.routing
        )
        hidden = architecture.decoder
        self.decoder = Decoder(classes * dimensions, hidden, architecture.input_size) if hidden else None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        poses, scores = self.classes(self.primary(self.stem(image)))
        return scores, poses


class ConvNet(Network):
    def __init__(self, architecture: CnnArchitecture) -> None:
        super().__init__()
        self.stem, channels = build_stem(architecture.input_size[0], architecture.stem)
        self.pools = [layer.pool for layer in architecture.stem]
        widths = [channels * math.prod(architecture.feature_grid), *architecture.dense]
        self.dense = nn.ModuleList(map(nn.Linear, widths, architecture.dense))
        self.dropout = nn.Dropout(architecture.dropout)
        self.classes = nn.Linear(widths[-1], architecture.classes)
        self.decoder = None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = image
        for layer, pool in zip(self.stem, self.pools, strict=True):
            features = nn.functional.max_pool2d(layer(features), pool) if pool > 1 else layer(features)
        features = features.flatten(1)
        for layer in self.dense:
            features = torch.relu(layer(features))
        scores = torch.sigmoid(self.classes(self.dropout(features)))
        return scores, scores.unsqueeze(-1)


def build_network(architecture: Architecture) -> Network:
    return CapsNet(architecture) if isinstance(architecture, CapsuleArchitecture) else ConvNet(architecture)
