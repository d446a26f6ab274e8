"""Variational Bayes routing (Ribeiro, Leontidis and Kollias, "Capsule Routing via Variational Bayes", 2020).

Beside the authors' code: covariances are diagonal, and assignments are normalised in log space. The two learned offsets
are left out, since the batch normalisation after them cancels them. Digamma is a series, because ONNX lacks it. The
loss takes the logits, not their sigmoids.
"""

import math

import torch
from torch import Tensor

from .base import BatchLastRouter, BatchNormByType, squared_deviations, weighted_sum

_DIGAMMA_SHIFT = 4


def digamma(x: Tensor) -> Tensor:
    """Exact to float32's rounding for x >= 1. ONNX has no such operator."""
    y = x + _DIGAMMA_SHIFT
    inverse_square = 1 / (y * y)
    series = y.log() - 0.5 / y - inverse_square * (1 / 12 - inverse_square * (1 / 120 - inverse_square / 252))
    steps = torch.arange(_DIGAMMA_SHIFT, dtype=x.dtype, device=x.device).reshape(-1, *[1] * x.dim())
    return series - (x + steps).reciprocal().sum(dim=0)


class VariationalRouter(BatchLastRouter):
    """EM with posteriors in place of point estimates, so that the prior holds up a parent with few children.

    The mixing weights have a Dirichlet, and each parent a Gaussian-Wishart with a diagonal scale. The paper's two
    learned offsets are left out: the batch normalisation that follows them cancels both.
    """

    vote_scale = 0.05  # Well inside the prior, so that the first assignments are soft and their gradients tame.

    def create_parameters(self) -> None:
        self.pose_norm = BatchNormByType(self.parents, affine=False)
        self.logit_norm = BatchNormByType(self.parents, affine=False)

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        mean, logits = self.posterior(votes, activations)
        return self.pose_norm(mean), self.logit_norm(logits).sigmoid()

    def posterior(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        """Each parent's mean, and its negative entropy times its mixing weight."""
        size = self.dimensions
        entries = torch.arange(size, dtype=votes.dtype, device=votes.device).reshape(size, 1, 1, 1)
        assignments = self.windows.even_shares(self.types, self.parents).expand(-1, self.parents, -1, -1)
        for iteration in range(self.iterations):
            weights = assignments * activations
            count = 1 + weights.sum(dim=0)  # The prior weighs as much as one child that votes zero.
            freedom = size + count
            mean = weighted_sum(weights / count, votes)
            deviations = squared_deviations(votes, mean)
            scatter = 1 + mean * mean + weighted_sum(weights, deviations)
            log_mixing = digamma(count) - digamma(count.sum(dim=0))
            log_precision = digamma((freedom - entries) / 2).sum(dim=0) + size * math.log(2) - scatter.log().sum(dim=1)
            if iteration < self.iterations - 1:
                # The expected log density, less a constant that the competition would cancel.
                distances = (deviations * (-0.5 * freedom.unsqueeze(1) / scatter)).sum(dim=2)
                assignments = self.windows.compete(distances + (log_mixing + (log_precision - size / count) / 2))
        entropy = (size * math.log(2 * math.pi * math.e) - log_precision) / 2
        return mean, -log_mixing.exp() * entropy


ROUTER = VariationalRouter
