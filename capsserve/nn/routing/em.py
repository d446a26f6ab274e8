"""EM routing (Hinton, Sabour and Frosst, "Matrix Capsules with EM Routing", 2018).

Variances have a floor, as in the authors' code, and votes start below it: with large votes the first assignments are
all or nothing. The inverse temperature has the paper's shape, scaled to each layer's width. Means are not damped.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .base import BatchLastRouter, squared_deviations, weighted_sum

VARIANCE_FLOOR = 5e-4  # A parent that is left with one child would have none.
LEAST_SUPPORT = 1e-6


class Gaussians(NamedTuple):
    support: Tensor  # [J, P, N]: the weight of the children that each parent has.
    mean: Tensor  # [J, D, P, N]
    variance: Tensor
    deviations: Tensor  # [I, J, D, P, N]: squared, of each vote from its parent's mean.


def fit_gaussians(votes: Tensor, weights: Tensor) -> Gaussians:
    """One Gaussian with a diagonal covariance for each parent, given the votes' weights [I, J, P, N]."""
    support = weights.sum(dim=0) + LEAST_SUPPORT
    shares = weights / support
    mean = weighted_sum(shares, votes)
    deviations = squared_deviations(votes, mean)
    return Gaussians(support, mean, weighted_sum(shares, deviations) + VARIANCE_FLOOR, deviations)


class EmRouter(BatchLastRouter):
    """Fits a mixture of Gaussians to the votes. A parent is active if it describes its children cheaply."""

    # Votes start under the variance floor. Above it the first assignments are all or nothing, and nothing is learnt.
    vote_scale = 0.025

    def create_parameters(self) -> None:
        # The paper's beta_u. It starts where a parent whose variance is at the floor costs nothing.
        self.entry_cost = nn.Parameter(torch.full((self.parents, 1, 1, 1), -math.log(VARIANCE_FLOOR) / 2 - 0.08))
        self.bias = nn.Parameter(torch.zeros(self.parents, 1, 1))  # Its beta_a, times the last inverse temperature.
        # The paper's schedule suits its own widths. Here it ends at one over the entries that a parent can expect
        # to describe, which keeps the logits near 1 in a layer of any size.
        windows = self.windows
        entries = self.dimensions * self.types * windows.cells_read / (windows.positions * self.parents)
        ramp = [1 - 0.95**step for step in range(1, self.iterations + 1)]
        self.inverse_temperatures = [24 * value / (ramp[-1] * entries) for value in ramp]

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        assignments = self.windows.even_shares(self.types, self.parents)
        bias = self.bias / self.inverse_temperatures[-1]
        for iteration, inverse_temperature in enumerate(self.inverse_temperatures):
            fit = fit_gaussians(votes, assignments * activations)
            log_deviation = fit.variance.log() / 2
            logits = inverse_temperature * (bias - fit.support * (self.entry_cost + log_deviation).sum(dim=1))
            if iteration < self.iterations - 1:
                # The log density, less a constant that the competition would cancel.
                log_density = (fit.deviations * (-0.5 / fit.variance)).sum(dim=2) - log_deviation.sum(dim=1)
                assignments = self.windows.compete(log_density - nn.functional.softplus(-logits))
        return fit.mean, torch.sigmoid(logits)


ROUTER = EmRouter
