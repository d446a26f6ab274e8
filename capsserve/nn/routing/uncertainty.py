"""After Ribeiro, Leontidis and Kollias, "Introducing Routing Uncertainty in Capsule Networks" (2020).

It is no reproduction. The Dirichlet concentrations are free parameters, shared by all images and positions. Training
draws once a step. Connections are weighed by the child's activation, and logits are batch-normalised. Inference takes
the mean connection, where the paper averages random draws.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet

from .base import BatchNormByType, LatentRouter
from .em import LEAST_SUPPORT, VARIANCE_FLOOR, fit_gaussians

_LEAST_CONCENTRATION = 1e-3
_FIRST_CONCENTRATION = 8.0  # At the prior's 1, the noise of the draws drowns the first gradients.


class UncertaintyRouter(LatentRouter):
    """No iterations: how each child shares itself out is a Dirichlet variable, the same for every image and position.

    Training draws it once a step. Inference takes its mean, unless draws have been fixed.
    """

    draws: Tensor | None

    def create_parameters(self) -> None:
        shape = self.types * self.windows.taps, self.parents
        self.raw_concentrations = nn.Parameter(torch.full(shape, _FIRST_CONCENTRATION))
        self.logit_norm = BatchNormByType(self.parents)
        self.register_buffer("draws", None, persistent=False)

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        mean, logits = self.agreement(votes, activations)
        return mean, self.logit_norm(logits).sigmoid()

    def agreement(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Each parent's mean, and its votes' negative entropy weighed by its support."""
        connections = self._connections()
        by_draw = torch.unflatten(activations, -1, (-1, connections.shape[-1]))
        fit = fit_gaussians(votes, (by_draw * connections[:, :, None, None]).flatten(-2))
        return fit.mean, self._logits(fit.support, fit.variance)

    def route_by_moments(self, transforms: Tensor, poses: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """What `route` gives, from transforms [I, J, 4, 4] and the grid of children, several times as fast to train.

        No connection depends on a vote, so the votes' weighted sum and sum of squares are convolutions of the poses
        and of products of their entries, and the votes are never stored.
        """
        side = transforms.shape[-1]
        connections = self._connections()
        # A transform acts on each column of a pose alike, so the columns join the batch.
        columns = torch.unflatten(poses, 1, (side, side)).permute(2, 4, 3, 1, 0).contiguous()
        present = activations.permute(3, 2, 1, 0).contiguous()
        weighted, columns = (columns * present).flatten(0, 1), columns.flatten(0, 1)
        linear = transforms * connections.unsqueeze(3)
        # Of the products of two entries, each one below the diagonal equals one above it.
        products = torch.cat([weighted[:, :, gap:] * columns[:, :, : side - gap] for gap in range(side)], dim=2)
        factors = [linear[..., gap:] * transforms[..., : side - gap] * (2 if gap else 1) for gap in range(side)]
        with torch.autocast(poses.device.type, enabled=False):  # The variance is a small difference of large terms.
            support = self.windows.convolve(connections, present) + LEAST_SUPPORT
            sums = (
                self.windows.convolve(linear.flatten(1, 2), weighted),
                self.windows.convolve(torch.cat(factors, dim=3).flatten(1, 2), products),
            )
        mean, square = (
            torch.unflatten(each, 2, (side, -1)).transpose(1, 2).reshape(self.parents, -1, *support.shape[1:])
            / support.unsqueeze(1)
            for each in sums
        )
        variance = (square - mean * mean).clamp(min=0) + VARIANCE_FLOOR
        return mean, self.logit_norm(self._logits(support, variance)).sigmoid()

    def concentrations(self) -> Tensor:
        return nn.functional.softplus(self.raw_concentrations) + _LEAST_CONCENTRATION

    def divergence(self) -> Tensor:
        """The flat Dirichlet's density is (J - 1)! everywhere, so only the posterior's entropy varies."""
        entropy: Tensor = self._posterior().entropy()  # type: ignore[no-untyped-call]
        return (-entropy - math.lgamma(self.parents)).sum()

    def fix_draws(self, count: int, random: np.random.RandomState) -> None:
        # NumPy promises that this generator's streams never change, so every back end and release has the same draws.
        draws = [random.dirichlet(child, count).T for child in self.concentrations().tolist()]
        self.draws = torch.from_numpy(np.stack(draws)).to(self.raw_concentrations)

    def _logits(self, support: Tensor, variance: Tensor) -> Tensor:
        entropy = (2 * math.pi * math.e * variance).log().mean(dim=1) / 2
        support_by_chance = len(self.raw_concentrations) / self.parents
        return -support / support_by_chance * entropy - 1

    def _connections(self) -> Tensor:
        """The connection weights, [I, J, draws], which sum to 1 over the parents."""
        if self.draws is not None:
            return self.draws
        if self.training:
            return self._posterior().rsample().unsqueeze(-1)
        concentrations = self.concentrations().unsqueeze(-1)
        return concentrations / concentrations.sum(dim=1, keepdim=True)

    def _posterior(self) -> Dirichlet:
        return Dirichlet(self.concentrations(), validate_args=False)


ROUTER = UncertaintyRouter
