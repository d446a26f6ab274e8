"""Run a network on images that it is not trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from capsserve.decisions import decide
from capsserve.evaluation.calibration import fit_calibration
from capsserve.evaluation.measures import wrong_images
from capsserve.tensors import Floats

from .batches import Batch
from .losses import Objective

CHUNK = 128


class Validation(NamedTuple):
    scores: Floats
    loss: float
    error: float  # Of whole answers, with the number of digits chosen by thresholds fitted to these images.


@torch.no_grad()
def validate(objective: Objective, batch: Batch, digit_counts: Sequence[int]) -> Validation:
    device = next(objective.parameters()).device
    scores, loss = [], 0.0
    for parts in zip(*(torch.split(tensor, CHUNK) for tensor in batch), strict=True):
        chunk = Batch(*(part.to(device) for part in parts))
        chunk_scores, poses = objective.network(chunk.images)
        loss += objective.losses(chunk, chunk_scores, poses).sum().item() * len(chunk.images)
        scores.append(chunk_scores.cpu())
    found, truth = torch.cat(scores).numpy(), batch.labels.cpu().numpy()
    if not np.isfinite(loss):
        return Validation(found, loss, 1.0)
    answers = decide(found, "auto", digit_counts, fit_calibration(found, truth, digit_counts, "")).digits
    return Validation(found, loss / len(truth), float(wrong_images(answers, truth).mean()))
