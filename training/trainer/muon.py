"""Muon (Jordan et al., 2024): momentum, with each layer's update made orthogonal.

It reaches a given loss in far fewer steps than Adam. PyTorch's own takes no convolutions, and always works in
bfloat16, which most processors lack.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_ADAM_RMS = 0.2  # Updates of this size let one rate and one weight decay serve both optimisers.


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, object]], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype
        for group in self.param_groups:
            for parameter in group["params"]:
                self.state[parameter] = {"momentum": torch.zeros_like(parameter)}

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                momentum = self.state[parameter]["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
                update = orthogonalise(parameter.grad.lerp(momentum, _MOMENTUM).flatten(1).to(self._dtype))
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.add_(
                    update.view(parameter.shape), alpha=-group["lr"] * _ADAM_RMS * math.sqrt(max(update.shape))
                )


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T.contiguous()
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
