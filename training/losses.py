"""What training minimises."""

import torch
from torch import Tensor, nn

from capsserve.nn.networks import Network

from .batches import Batch
from .recipe import MarginLoss

_PRESENT_MARGIN, _ABSENT_MARGIN, _ABSENT_WEIGHT = 0.9, 0.1, 0.5


class Objective(nn.Module):
    """A batch to its weighted losses, [classification, reconstruction], each a mean over the images.

    It holds the whole network, so that one call is all that `torch.compile` and DDP have to wrap.
    """

    def __init__(self, network: Network, settings: MarginLoss) -> None:
        super().__init__()
        self.network = network
        self.settings = settings

    def forward(self, images: Tensor, sources: Tensor, labels: Tensor) -> Tensor:
        scores, poses = self.network(images)
        return self.losses(Batch(images, sources, labels), scores, poses)

    def losses(self, batch: Batch, scores: Tensor, poses: Tensor) -> Tensor:
        masks = class_masks(batch.labels, scores.shape[1])
        classification = margin_loss(scores.float(), masks.amax(dim=1))
        if self.network.decoder is None:
            return torch.stack([classification, torch.zeros_like(classification)])
        redrawing = reconstruction_loss(redraw(self.network.decoder, poses, masks), batch.sources, batch.labels)
        return torch.stack([classification, self.settings.reconstruction_weight * redrawing])


def class_masks(labels: Tensor, classes: int) -> Tensor:
    """Labels [N, S] to one-hot [N, S, classes]; an absent digit's row is all zero."""
    return (labels.unsqueeze(-1) == torch.arange(classes, device=labels.device)).float()


def redraw(decoder: nn.Module, poses: Tensor, masks: Tensor) -> Tensor:
    """One reconstruction for each of the S masks: [N, S, C, H, W]."""
    count, slots, _ = masks.shape
    drawn: Tensor = decoder(poses.unsqueeze(1).expand(-1, slots, -1, -1).flatten(0, 1), masks.flatten(0, 1))
    return drawn.float().unflatten(0, (count, slots))


def margin_loss(scores: Tensor, present: Tensor) -> Tensor:
    too_short = present * torch.relu(_PRESENT_MARGIN - scores).square()
    too_long = (1 - present) * torch.relu(scores - _ABSENT_MARGIN).square()
    return (too_short + _ABSENT_WEIGHT * too_long).sum(dim=1).mean()


def reconstruction_loss(drawn: Tensor, sources: Tensor, labels: Tensor) -> Tensor:
    return ((drawn - sources).square().flatten(2).sum(dim=2) * (labels >= 0)).sum(dim=1).mean()
