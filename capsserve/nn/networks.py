"""Whole networks, built from an `Architecture`."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn

from capsserve.bundle.architecture import (
    Architecture,
    CapsuleArchitecture,
    CnnArchitecture,
    FinderArchitecture,
    LineArchitecture,
    MatrixArchitecture,
)
from capsserve.errors import UsageError

from .base import Network as Network
from .finder import Finder
from .layers import ClassCapsules, Decoder, PrimaryCapsules, VariationalDecoder, build_stem
from .line import LineCapsNet
from .matrix_layers import Capsules, ClassMatrices, ConvolutionalMatrices, PrimaryMatrices

_DRAWS_SEED = 2020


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


class MatrixCapsNet(Network):
    def __init__(self, architecture: MatrixArchitecture) -> None:
        super().__init__()
        self.stem, channels = build_stem(architecture.input_size[0], architecture.stem)
        self.primary = PrimaryMatrices(channels, architecture.primary)
        self.capsules = nn.Sequential()
        types, grid, routing = architecture.primary.types, architecture.primary_grid, architecture.routing
        for layer in architecture.capsules:
            self.capsules.append(built := ConvolutionalMatrices(types, grid, layer, routing))
            types, grid = layer.types, built.router.windows.parent_grid
        classes, dimensions = architecture.classes, architecture.pose_dimensions
        self.classes = ClassMatrices(types, grid, classes, routing)
        hidden, size = architecture.decoder, architecture.input_size
        if architecture.variational:
            self.decoder = VariationalDecoder(classes, dimensions, hidden, size)
        else:
            self.decoder = Decoder(classes * dimensions, hidden, size) if hidden else None
        self.draws = architecture.draws
        if self.draws and not self.latent_routers():
            raise UsageError(f"{routing.algorithm} routing has no random connections: set architecture.draws to 0")

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        poses, scores = self.classes(self.capsules(self.primary(self.stem(image))))
        return scores, poses

    def sampler(self) -> nn.Module | None:
        return _Sampler(copy.deepcopy(self)).eval() if self.draws else None


class _Sampler(nn.Module):
    """Shares the stem among the draws. Its parts keep their names, so that a graph finds them in the weights file."""

    def __init__(self, network: MatrixCapsNet) -> None:
        super().__init__()
        self.stem, self.primary = network.stem, network.primary
        self.capsules, self.classes = network.capsules, network.classes
        self.draws = network.draws
        random = np.random.RandomState(_DRAWS_SEED)
        for router in network.latent_routers():
            router.fix_draws(self.draws, random)

    def forward(self, image: Tensor) -> Tensor:
        primary = self.primary(self.stem(image))
        repeated = Capsules(*(part.unsqueeze(-1).expand(*part.shape, self.draws).flatten(-2) for part in primary))
        scores: Tensor = self.classes(self.capsules(repeated))[1]
        return torch.unflatten(scores, 0, (-1, self.draws))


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
    match architecture:
        case CapsuleArchitecture():
            return CapsNet(architecture)
        case MatrixArchitecture():
            return MatrixCapsNet(architecture)
        case CnnArchitecture():
            return ConvNet(architecture)
        case LineArchitecture():
            return LineCapsNet(architecture)
        case FinderArchitecture():
            return Finder(architecture)
