"""What a capsule layer asks of a routing algorithm.

Throughout, a parent sees I children, ordered by type and then by tap of its window. There are J types of parent at
each of P positions, a pose has D entries, and N is the batch.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from ..windows import Windows


class Router(nn.Module, ABC):
    """Turns the votes of I children into J parent capsules of D dimensions.

    The sizes are given so that an algorithm can create its own parameters. The number of iterations is fixed,
    which lets export unroll the loop.
    """

    # How large it wants the entries of matrix votes at first, beside poses of unit variance. Layers multiply their
    # weights by it, so that one learning rate suits every algorithm.
    vote_scale: ClassVar[float] = 1.0

    def __init__(self, types: int, windows: Windows, parents: int, dimensions: int, iterations: int) -> None:
        super().__init__()
        self.types = types
        self.windows = windows
        self.parents = parents
        self.dimensions = dimensions
        self.iterations = iterations
        self.create_parameters()

    def create_parameters(self) -> None:
        """Where an algorithm that learns adds its parameters and layers."""

    @abstractmethod
    def forward(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Votes [..., I, J, D] and child activations [..., I] to parent poses [..., J, D] and activations [..., J].

        The leading axes are [N] or [P, N].
        """


class BatchLastRouter(Router):
    """Works with the batch as the last axis, so that every sum and broadcast runs over long rows of memory.

    Matrix capsules are stored that way already, so for them the permutations here move nothing.
    """

    def forward(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        if votes.dim() == 4:
            poses, activations = self.forward(votes.unsqueeze(0), activations.unsqueeze(0))
            return poses.squeeze(0), activations.squeeze(0)
        poses, activations = self.route(votes.permute(2, 3, 4, 0, 1), activations.permute(2, 0, 1).unsqueeze(1))
        return poses.permute(2, 3, 0, 1), activations.permute(1, 2, 0)

    @abstractmethod
    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Votes [I, J, D, P, N] and activations [I, 1, P, N] to poses [J, D, P, N] and activations [J, P, N]."""


class LatentRouter(BatchLastRouter):
    """Has random variables of its own: training adds their divergence to the loss, and a bundle can store draws."""

    @abstractmethod
    def divergence(self) -> Tensor:
        """The Kullback-Leibler divergence of their posterior from their prior."""

    @abstractmethod
    def fix_draws(self, count: int, random: np.random.RandomState) -> None:
        """From now on, route row n of a batch with draw n modulo `count`."""


class BatchNormByType(nn.BatchNorm1d):
    """Batch normalisation with the features on the leading axes, and everything after them pooled."""

    def forward(self, values: Tensor) -> Tensor:
        # Three axes, not more: given four or five with a first of size 1, PyTorch's CPU gradient can be wrong.
        return super().forward(values.reshape(1, self.num_features, -1)).reshape(values.shape)


def weighted_sum(weights: Tensor, values: Tensor) -> Tensor:
    """Weights [I, J, P, N] and values [I, J, D, P, N] to their sum over the children, [J, D, P, N]."""
    return (weights.unsqueeze(2) * values).sum(dim=0)


def squared_deviations(votes: Tensor, centres: Tensor) -> Tensor:
    """Adding the negated centres spares the backward pass from negating a tensor as large as the votes."""
    deviations = votes + -centres
    return deviations * deviations
