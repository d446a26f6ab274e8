"""After Ahmed and Torresani, "STAR-Caps: Capsule Networks with Straight-Through Attentive Routing" (2019).

It is no reproduction. Attention is 3 channels wide, and its softmax runs over the types and taps whose gate is open.
Gates have temperature 1, start open and lose their noise at inference. With every gate shut, the pose is 0. The class
layer treats positions as the taps of one window. A shut gate saves no time, since the graph is dense, and one at its
threshold can flip between back ends.

Every pair of child type and parent type has small networks of its own. They see the pair's votes as a square image
with a channel for each tap, [pairs, taps, D, P, N], and all pairs run together as batched matrix products.
"""

import math
from itertools import product

import torch
from torch import Tensor, nn

from capsserve.errors import UsageError

from .base import BatchLastRouter, BatchNormByType

_ATTENTION_WIDTH = 3
_LARGEST_ATTENTION = 30.0  # Its exponential must fit float32 with room to spare.
_GATE_BIAS = 6.0  # Gates start open: shutting even a few at random drowns the gradient of a deep network.


class _Pointwise(nn.Module):
    """A 1x1 convolution for each pair."""

    def __init__(self, pairs: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(pairs, outputs, inputs) / math.sqrt(inputs))

    def forward(self, features: Tensor) -> Tensor:
        return torch.unflatten(self.weight @ features.flatten(2), 2, features.shape[2:])


class _Spatial(nn.Module):
    """A padded 3x3 convolution for each pair. On so small an image its full matrix is the fastest way to apply it."""

    def __init__(self, pairs: int, channels: int, side: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(pairs, channels, channels, 9) / math.sqrt(9 * channels))
        pixels = list(product(range(side), repeat=2))
        offsets = [(source[0] - target[0], source[1] - target[1]) for target, source in product(pixels, pixels)]
        placement = [[float(offset == tap) for offset in offsets] for tap in product((-1, 0, 1), repeat=2)]
        self.placement = nn.Buffer(torch.tensor(placement), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        pairs, channels, pixels = features.shape[:3]
        blocks: Tensor = torch.unflatten(self.weight @ self.placement, 3, (pixels, pixels))
        matrix = blocks.transpose(2, 3).reshape(pairs, channels * pixels, channels * pixels)
        return (matrix @ features.flatten(3).flatten(1, 2)).reshape(features.shape)


def _rectified(features: int, gain: float = 1.0, shift: float = 0.0) -> tuple[nn.Module, nn.Module]:
    norm = BatchNormByType(features)
    nn.init.constant_(norm.weight, gain)
    nn.init.constant_(norm.bias, shift)
    return norm, nn.ReLU()


class StarRouter(BatchLastRouter):
    """No iterations: a parent is the mean of its votes, weighed by attention, over the child types whose gate is open.

    These capsules are poses alone, so the children's activations are not read.
    """

    vote_scale = 30.0  # A mean of many votes must be able to saturate the sigmoids that score it.

    def create_parameters(self) -> None:
        side = math.isqrt(self.dimensions)
        if side * side != self.dimensions:
            raise UsageError(f"star routing needs square poses, not {self.dimensions} entries: use 16")
        pairs, taps = self.types * self.parents, self.windows.taps
        width = min(taps, _ATTENTION_WIDTH)
        self.attention = nn.Sequential(
            _Pointwise(pairs, taps, width),
            *_rectified(pairs * width),
            _Spatial(pairs, width, side),
            *_rectified(pairs * width),
            _Pointwise(pairs, width, taps),
            *_rectified(pairs * taps, gain=0.1, shift=1.0),  # Attention starts nearly even, and clear of the ReLU.
        )
        self.gate = nn.Sequential(_Pointwise(pairs, taps, taps), *_rectified(pairs * taps), _Pointwise(pairs, taps, 1))
        self.gate_bias = nn.Parameter(torch.full((pairs, 1, 1, 1), _GATE_BIAS))

    def route(self, votes: Tensor, activations: Tensor) -> tuple[Tensor, Tensor]:
        by_pair = torch.unflatten(votes, 0, (self.types, -1)).transpose(1, 2).flatten(0, 1)
        powers = self.attention(by_pair).to(votes.dtype).clamp(max=_LARGEST_ATTENTION).exp()
        gates = self.gates(by_pair)
        weighted, total = (
            torch.unflatten(gates * values.sum(dim=1), 0, (self.types, -1)).sum(dim=0)
            for values in (powers * by_pair, powers)
        )
        # Attention is never negative, so the total is below 1 only when every gate is shut.
        poses = weighted / total.clamp(min=1)
        return poses, poses.sigmoid().mean(dim=1)

    def gates(self, by_pair: Tensor) -> Tensor:
        """The gates, [pairs, 1, P, N], each 0 or 1. In training they are drawn, with their sigmoid's gradient."""
        log_odds: Tensor = self.gate(by_pair.mean(dim=2)) + self.gate_bias
        if not self.training:
            return (log_odds > 0).to(log_odds.dtype)
        # A Gumbel-softmax over two choices: the difference of two Gumbel variables is logistic.
        noisy = log_odds + torch.rand_like(log_odds).logit(eps=1e-7)
        soft = noisy.sigmoid()
        return (noisy > 0) + (soft - soft.detach())


ROUTER = StarRouter
