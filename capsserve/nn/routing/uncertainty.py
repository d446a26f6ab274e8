"""After Ribeiro, Leontidis and Kollias, "Introducing Routing Uncertainty in Capsule Networks" (2020).

It is no reproduction: docs/routing.md lists the choices made here.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet

from .base import BatchNormByType, LatentRouter
from .em import fit_gaussians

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
        entropy = (2 * math.pi * math.e * fit.variance).log().mean(dim=1) / 2
        support_by_chance = len(votes) / self.parents
        return fit.mean, -fit.support / support_by_chance * entropy - 1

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
