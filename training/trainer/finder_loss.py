"""What the finder minimises, and how it is validated."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capsserve.nn.finder import CHANCE_MAPS, Finder

from ..data.batches import TileBatch

_INK_WEIGHT = 2.0


class FinderObjective(nn.Module):
    """A batch to its losses, [lines, ink]."""

    def __init__(self, network: Finder) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, ink: Tensor, maps: Tensor, near: Tensor, progress: Tensor) -> Tensor:
        return finder_losses(TileBatch(images, ink, maps, near), *self.network.logits(images))


def finder_losses(batch: TileBatch, ink: Tensor, maps: Tensor) -> Tensor:
    """Each picture counts alike, however small its writing is."""
    entropy = functional.binary_cross_entropy_with_logits(
        maps[:, :CHANCE_MAPS], batch.maps[:, :CHANCE_MAPS], reduction="none"
    )
    distance = functional.smooth_l1_loss(
        maps[:, CHANCE_MAPS:], batch.maps[:, CHANCE_MAPS:], reduction="none", beta=0.05
    )
    cells = batch.near.sum(dim=(1, 2))
    presence = entropy[:, 0].sum(dim=(1, 2)) / (cells + 12)
    description = ((0.5 * entropy[:, 1:].sum(dim=1) + 2 * distance.sum(dim=1)) * batch.near).sum(dim=(1, 2)) / (
        cells + 1
    )
    inked = functional.binary_cross_entropy_with_logits(ink, batch.ink, reduction="none").sum(dim=(1, 2))
    inked = inked / (4 * batch.ink.sum(dim=(1, 2)) + 300)
    return torch.stack([(presence + description).mean(), _INK_WEIGHT * inked.mean()])


def line_map_error(batch: TileBatch, maps: Tensor) -> float:
    """The share of pictures in which the cells found on a line and the true ones overlap by less than half."""
    found, truth = maps[:, 0] > 0, batch.maps[:, 0] > 0.5
    shared, either = ((found & truth).sum(dim=(1, 2)), (found | truth).sum(dim=(1, 2)))
    return (2 * shared < either).float().mean().item()
