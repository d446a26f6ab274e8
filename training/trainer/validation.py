"""Run a network on images that it is not trained on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from capsserve.bundle.manifest import Manifest
from capsserve.evaluation.calibration import fit_calibration
from capsserve.evaluation.measures import wrong_images
from capsserve.nn.finder import Finder
from capsserve.nn.line import LineCapsNet
from capsserve.nn.networks import Network
from capsserve.reading.decisions import NO_DIGIT, decide
from capsserve.tensors import Floats

from ..config.recipe import Loss
from ..data.batches import AnyBatch, Batch, LineBatch, TileBatch
from .finder_loss import finder_losses, line_map_error
from .line_loss import line_losses, wrong_lines
from .losses import Objective

CHUNK = 128

_Batch = TypeVar("_Batch", Batch, LineBatch, TileBatch)


class Validation(NamedTuple):
    scores: Floats
    loss: float
    error: float  # Of whole answers, with the number of digits chosen by thresholds fitted to these images.


@torch.no_grad()
def validate(network: Network, settings: Loss, batch: AnyBatch, digit_counts: Sequence[int]) -> Validation:
    if isinstance(batch, LineBatch):
        assert isinstance(network, LineCapsNet)
        return _lines(network, batch)
    if isinstance(batch, TileBatch):
        assert isinstance(network, Finder)
        return _tiles(network, batch)
    return _digits(Objective(network, settings), batch, digit_counts)


@torch.no_grad()
def starting_error(network: Network, base: Manifest, new: Manifest, settings: Loss, batch: AnyBatch) -> float | None:
    """The error of the model that is fine-tuned, with classes matched by name. None if it cannot take the images."""
    if base.input_size != new.input_size:
        return None
    if not isinstance(batch, Batch):
        return validate(network, settings, batch, base.digit_counts).error
    scores = torch.cat([network(chunk.images)[0].cpu() for chunk in _chunks(batch, network, CHUNK)]).numpy()
    answers = decide(scores, "auto", new.digit_counts, base.calibration).digits
    # A class that the new model lacks gets an index past its last.
    indices = [new.labels.index(label) if label in new.labels else len(new.labels) for label in base.labels]
    return float(wrong_images(np.array([*indices, NO_DIGIT])[answers], batch.labels.cpu().numpy()).mean())


def _chunks(batch: _Batch, network: Network, size: int) -> Iterator[_Batch]:
    device = next(network.parameters()).device
    for parts in zip(*(torch.split(tensor, size) for tensor in batch), strict=True):
        yield type(batch)(*(part.to(device) for part in parts))


def _lines(network: LineCapsNet, batch: LineBatch) -> Validation:
    scores, loss = [], 0.0
    for chunk in _chunks(batch, network, CHUNK // 8):
        chunk_scores, poses = network(chunk.images)
        loss += line_losses(chunk, chunk_scores, poses, network.overlap is not None).sum().item() * len(chunk.images)
        scores.append(chunk_scores.cpu())
    found = torch.cat(scores)
    return Validation(found.numpy(), loss / len(found), wrong_lines(batch, found).float().mean().item())


def _tiles(network: Finder, batch: TileBatch) -> Validation:
    maps, loss = [], 0.0
    for chunk in _chunks(batch, network, CHUNK // 8):
        ink, chunk_maps = network.logits(chunk.images)
        loss += finder_losses(chunk, ink, chunk_maps).sum().item() * len(chunk.images)
        maps.append(chunk_maps.cpu())
    found = torch.cat(maps)
    return Validation(found.numpy(), loss / len(found), line_map_error(batch, found))


def _digits(objective: Objective, batch: Batch, digit_counts: Sequence[int]) -> Validation:
    scores, loss = [], 0.0
    for chunk in _chunks(batch, objective.network, CHUNK):
        chunk_scores, poses = objective.network(chunk.images)
        loss += objective.losses(chunk, chunk_scores, poses).sum().item() * len(chunk.images)
        scores.append(chunk_scores.cpu())
    found, truth = torch.cat(scores).numpy(), batch.labels.cpu().numpy()
    if not np.isfinite(loss):
        return Validation(found, loss, 1.0)
    answers = decide(found, "auto", digit_counts, fit_calibration(found, truth, digit_counts, "")).digits
    return Validation(found, loss / len(truth), float(wrong_images(answers, truth).mean()))
