"""What training minimises."""

import torch
from torch import Tensor, nn

from capsserve.nn.finder import Finder
from capsserve.nn.layers import VariationalDecoder
from capsserve.nn.line import LineCapsNet
from capsserve.nn.networks import Network
from capsserve.reading.counting import MIDDLE_SCORE, SCALE, possible_answers

from ..config.recipe import Loss
from ..data.batches import Batch
from .finder_loss import FinderObjective
from .line_loss import LineObjective

_PRESENT_MARGIN, _ABSENT_MARGIN, _ABSENT_WEIGHT = 0.9, 0.1, 0.5
_COUNTING_WEIGHT = 0.4
_FIRST_SPREAD, _LAST_SPREAD = 0.2, 0.9
# Squared error plus this much divergence is the evidence bound for pixels with a standard deviation of 0.5.
_POSE_DIVERGENCE_WEIGHT = 0.5


class Objective(nn.Module):
    """A batch to its weighted losses, [classification, reconstruction], each a mean over the images.

    It holds the whole network, so that one call is all that `torch.compile` and DDP have to wrap.
    """

    def __init__(self, network: Network, settings: Loss) -> None:
        super().__init__()
        self.network = network
        self.settings = settings

    def forward(self, images: Tensor, sources: Tensor, labels: Tensor, progress: Tensor) -> Tensor:
        """`progress` runs from 0 to 1 over the run. It is a tensor so that a compiled step is not compiled anew."""
        scores, poses = self.network(images)
        return self.losses(Batch(images, sources, labels), scores, poses, progress)

    def losses(self, batch: Batch, scores: Tensor, poses: Tensor, progress: Tensor | float = 1.0) -> Tensor:
        masks = class_masks(batch.labels, scores.shape[1])
        classification = self._classification(scores.float(), masks.amax(dim=1), progress)
        if self.settings.kind == "counting":
            classification = classification + _COUNTING_WEIGHT * counting_loss(scores.float(), poses.float(), masks)
        for router in self.network.latent_routers():
            classification = classification + router.divergence() / self.settings.training_images
        if self.network.decoder is None:
            return torch.stack([classification, torch.zeros_like(classification)])
        redrawing = _redrawing(self.network.decoder, batch, poses, masks)
        return torch.stack([classification, self.settings.reconstruction_weight * redrawing])

    def _classification(self, scores: Tensor, present: Tensor, progress: Tensor | float) -> Tensor:
        match self.settings.kind:
            case "margin" | "counting":
                return margin_loss(scores, present)
            case "spread":
                return spread_loss(scores, present, _FIRST_SPREAD + (_LAST_SPREAD - _FIRST_SPREAD) * progress)
            case "likelihood":
                return likelihood_loss(scores, present)


def build_objective(network: Network, settings: Loss) -> nn.Module:
    """A module from a batch's tensors and the run's progress to two losses."""
    if isinstance(network, LineCapsNet):
        return LineObjective(network)
    return FinderObjective(network) if isinstance(network, Finder) else Objective(network, settings)


def class_masks(labels: Tensor, classes: int) -> Tensor:
    """Labels [N, S] to one-hot [N, S, classes]; an absent digit's row is all zero."""
    return (labels.unsqueeze(-1) == torch.arange(classes, device=labels.device)).float()


def redraw(decoder: nn.Module, poses: Tensor, masks: Tensor) -> Tensor:
    """One reconstruction for each of the S masks: [N, S, C, H, W]."""
    count, slots, _ = masks.shape
    drawn: Tensor = decoder(poses.unsqueeze(1).expand(-1, slots, -1, -1).flatten(0, 1), masks.flatten(0, 1))
    return torch.unflatten(drawn.float(), 0, (count, slots))


def margin_loss(scores: Tensor, present: Tensor) -> Tensor:
    too_short = present * torch.relu(_PRESENT_MARGIN - scores).square()
    too_long = (1 - present) * torch.relu(scores - _ABSENT_MARGIN).square()
    return (too_short + _ABSENT_WEIGHT * too_long).sum(dim=1).mean()


def spread_loss(scores: Tensor, present: Tensor, margin: Tensor | float) -> Tensor:
    """Each class that is present must lead each absent one by the margin."""
    leads = scores.unsqueeze(2) - scores.unsqueeze(1)
    pairs = present.unsqueeze(2) * (1 - present).unsqueeze(1)
    return (pairs * torch.relu(margin - leads).square()).sum(dim=(1, 2)).mean()


def likelihood_loss(scores: Tensor, present: Tensor) -> Tensor:
    """The labels' negative log-likelihood, when a class's probability is in proportion to the odds of its score."""
    return -(present * scores.logit(eps=1e-7).log_softmax(dim=1)).sum(dim=1).mean()


def counting_loss(scores: Tensor, poses: Tensor, masks: Tensor) -> Tensor:
    """The negative log-likelihood of the whole answer, by the logits of `capsserve.reading.counting`."""
    speaks_for = torch.as_tensor(possible_answers(scores.shape[1]).evidence, device=scores.device)
    evidence = torch.cat([scores - MIDDLE_SCORE, poses[:, :, -2], poses[:, :, -1].sum(dim=1, keepdim=True)], dim=1)
    times = masks.sum(dim=1)
    wanted = torch.cat([times > 0, times > 1, (times > 0).sum(dim=1, keepdim=True) > 1], dim=1)
    with torch.autocast(scores.device.type, enabled=False):
        logits = evidence @ speaks_for
    return (logits.logsumexp(dim=1) - SCALE * (evidence * wanted).sum(dim=1)).mean()


def reconstruction_loss(drawn: Tensor, sources: Tensor, labels: Tensor) -> Tensor:
    return ((drawn - sources).square().flatten(2).sum(dim=2) * (labels >= 0)).sum(dim=1).mean()


def _redrawing(decoder: nn.Module, batch: Batch, poses: Tensor, masks: Tensor) -> Tensor:
    penalty: Tensor | float = 0.0
    if isinstance(decoder, VariationalDecoder):
        poses, divergences = decoder.draw_poses(poses)
        penalty = _POSE_DIVERGENCE_WEIGHT * (masks * divergences.unsqueeze(1)).sum(dim=(1, 2)).mean()
    # Two digits of one class have one capsule, which draws them both.
    is_twice = (masks.sum(dim=1).amax(dim=1) > 1).view(-1, 1, 1, 1, 1)
    sources = torch.where(is_twice, batch.sources.amax(dim=1, keepdim=True), batch.sources)
    return reconstruction_loss(redraw(decoder, poses, masks), sources, batch.labels) + penalty
