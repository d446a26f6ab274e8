"""What the finder minimises, and how it is validated."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capsserve.images.settings import LINE_MAPS
from capsserve.nn.finder import MEASURES, PAGE_MAPS, Finder

from ..data.batches import TileBatch

_INK_WEIGHT = 2.0
_WEIGHTS = {"line": 1.5, "number": 1.2, "offset": 2, "height": 2, "sideways": 1}  # Of each map's loss.
_OTHER_WEIGHT = 0.5


class FinderObjective(nn.Module):
    """A batch to its losses, [lines, ink]."""

    def __init__(self, network: Finder) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, ink: Tensor, maps: Tensor, known: Tensor, progress: Tensor) -> Tensor:
        return finder_losses(TileBatch(images, ink, maps, known), *self.network.logits(images))


def finder_losses(batch: TileBatch, ink: Tensor, maps: Tensor) -> Tensor:
    """Each picture counts alike, however small its writing is."""
    count = maps.shape[1]
    truth, known = batch.maps[:, :count], batch.known[:, :count]
    entropy = functional.binary_cross_entropy_with_logits(maps, truth.clamp(0, 1), reduction="none")
    distance = functional.smooth_l1_loss(maps[:, MEASURES], truth[:, MEASURES], reduction="none", beta=0.05)
    parts = [entropy[:, : MEASURES.start], distance, entropy[:, MEASURES.stop :]]
    sums = (torch.cat(parts, dim=1) * known).sum(dim=(2, 3))

    on_lines = batch.known[:, LINE_MAPS.index("height")].sum(dim=(1, 2))[:, None]
    cells = [on_lines + 12, known[:, 1:PAGE_MAPS].sum(dim=(2, 3)) + 1, truth[:, PAGE_MAPS:].sum(dim=(2, 3)) + 60]
    weights = sums.new_tensor([_WEIGHTS.get(name, _OTHER_WEIGHT) for name in LINE_MAPS[:count]])
    lines = (weights * sums / torch.cat(cells, dim=1)).sum(dim=1)

    written = batch.ink.clamp(min=0)
    inked = functional.binary_cross_entropy_with_logits(ink, written, reduction="none") * (batch.ink >= 0)
    inked = inked.sum(dim=(1, 2)) / (4 * written.sum(dim=(1, 2)) + 300)
    return torch.stack([lines.mean(), _INK_WEIGHT * inked.mean()])


def line_map_error(batch: TileBatch, maps: Tensor) -> float:
    """The share of pictures in which the cells found on a line and the true ones overlap by less than half."""
    found, truth = (maps[:, 0] > 0) & (batch.known[:, 0] > 0), batch.maps[:, 0] > 0.5
    shared, either = ((found & truth).sum(dim=(1, 2)), (found | truth).sum(dim=(1, 2)))
    return (2 * shared < either).float().mean().item()
