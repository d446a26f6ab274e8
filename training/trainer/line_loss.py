"""What a line reader minimises, and how it is validated."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capsserve.images.settings import COLUMN_WIDTH, GEOMETRY_SIZE, LINE_HEIGHT, SHARPNESS
from capsserve.nn.line import LineCapsNet
from capsserve.reading.alphabet import ALPHABET, OTHER

from ..data.batches import LineBatch

_REACH = 1.3 * COLUMN_WIDTH  # A character is emitted this near its centre, so that its column says where it is.
_FORBIDDEN = -6.0  # Added to a log-probability. It is finite, since crowded characters have to spread out.
_IMPOSSIBLE = -100.0
_BOX_WEIGHT, _UPSIDE_DOWN_WEIGHT, _OVERLAP_WEIGHT = 1.0, 1.0, 2.0
_USUAL_LENGTH = 4  # Losses are summed along a line, and divided by this.


class LineObjective(nn.Module):
    """A batch to its losses, [text, geometry]."""

    def __init__(self, network: LineCapsNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, *batch_and_progress: Tensor) -> Tensor:
        batch = LineBatch(*batch_and_progress[:-1])
        scores, poses = self.network(batch.images)
        return line_losses(batch, scores, poses, self.network.overlap is not None)


def line_losses(batch: LineBatch, scores: Tensor, poses: Tensor, tells_overlap: bool = False) -> Tensor:
    (count, columns, classes), batch = scores.shape, _in_alphabet(batch, scores)
    present = batch.labels >= 0
    positions = (torch.arange(columns, device=scores.device) + 0.5) * COLUMN_WIDTH
    boxes, unplaced = batch.boxes.nan_to_num(), batch.boxes[:, :1, :1].isnan()
    distances = (positions[:, None] - boxes[:, None, :, :2].mean(dim=-1)).abs()  # [N, T, S]
    distances = distances.masked_fill(~present[:, None] | unplaced, torch.inf)
    near = (distances <= _REACH).float()

    allowed = (near @ functional.one_hot(batch.labels.clamp(min=0), classes).float()) > 0
    allowed[..., -1] = True
    chances = _labelled_chances(batch, scores) + _FORBIDDEN * ~(allowed | unplaced)
    # PyTorch's gradient of CTC holds only for normalised columns, so the weight that was forbidden is added apart.
    kept = chances.logsumexp(dim=-1, keepdim=True)
    lengths = torch.full((count,), columns)
    targets = batch.labels.clamp(min=0)
    text = functional.ctc_loss(
        (chances - kept).transpose(0, 1), targets, lengths, present.sum(dim=1), classes - 1, "none"
    )
    text = text - kept.sum(dim=(1, 2))
    text = text * ~batch.upside_down

    written = near.amax(dim=-1)
    nearest = boxes.gather(1, distances.argmin(dim=-1, keepdim=True).expand(-1, -1, 4))
    origin = torch.stack([positions, positions, *[torch.full_like(positions, LINE_HEIGHT / 2)] * 2], dim=-1)
    box = functional.smooth_l1_loss(poses[..., :4], (nearest - origin) / LINE_HEIGHT, reduction="none", beta=0.03)
    turned = SHARPNESS * poses[..., GEOMETRY_SIZE - 1]
    turn = -functional.logsigmoid(torch.where(batch.upside_down[:, None], turned, -turned))
    placing = _BOX_WEIGHT * box.mean(dim=-1) + _UPSIDE_DOWN_WEIGHT * turn
    if tells_overlap:
        stacked = SHARPNESS * poses[..., -1]
        placing = placing - _OVERLAP_WEIGHT * functional.logsigmoid(
            torch.where(batch.overlapping[:, None], stacked, -stacked)
        )
    geometry = (written * placing).sum() / written.sum().clamp(min=1)
    return torch.stack([text.mean() / _USUAL_LENGTH, geometry])


def _in_alphabet(batch: LineBatch, scores: Tensor) -> LineBatch:
    """To a stored reader with a shorter alphabet, the classes that it lacks are other marks."""
    classes = scores.shape[-1] - 1
    labels = batch.labels.masked_fill(batch.labels >= classes, ALPHABET.index(OTHER))
    return batch._replace(labels=labels, unlabelled=batch.unlabelled[:, :classes])


def _labelled_chances(batch: LineBatch, scores: Tensor) -> Tensor:
    """Log-probabilities in which whatever a line's labels leave out counts as the blank."""
    chances = (SHARPNESS * scores).log_softmax(dim=-1)
    written, unlabelled = chances[..., :-1], batch.unlabelled[:, None]
    blank = torch.cat([written.masked_fill(~unlabelled, _IMPOSSIBLE), chances[..., -1:]], dim=-1).logsumexp(dim=-1)
    return torch.cat([written.masked_fill(unlabelled, _IMPOSSIBLE), blank[..., None]], dim=-1)


def wrong_lines(batch: LineBatch, scores: Tensor) -> Tensor:
    """For each upright line, whether its best path spells anything but its labels."""
    blank, batch = scores.shape[-1] - 1, _in_alphabet(batch, scores)
    paths = [torch.unique_consecutive(path).tolist() for path in _labelled_chances(batch, scores).argmax(dim=-1)]
    texts = [[label for label in labels if label >= 0] for labels in batch.labels.tolist()]
    wrong = [[label for label in path if label != blank] != text for path, text in zip(paths, texts, strict=True)]
    return torch.tensor(wrong, device=scores.device)[~batch.upside_down]
