"""Run a network on images that it is not trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from capsserve.backends.batches import join
from capsserve.bundle.manifest import Manifest
from capsserve.evaluation.calibration import SINGLES_PER_PAIR, fit_calibration, fit_counting
from capsserve.evaluation.measures import wrong_images
from capsserve.nn.finder import Finder
from capsserve.nn.line import LineCapsNet
from capsserve.nn.networks import Network
from capsserve.reading.calibration import Calibration
from capsserve.reading.decisions import NO_DIGIT, decide
from capsserve.tensors import Floats, Outputs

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
    error: float  # Of whole answers, with the number of digits chosen by a calibration fitted to these images.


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
    answers = decide(symbol_outputs(network, batch.images), "auto", new.digit_counts, base.calibration).digits
    # A class that the new model lacks gets an index past its last.
    indices = [new.labels.index(label) if label in new.labels else len(new.labels) for label in base.labels]
    return float(wrong_images(np.array([*indices, NO_DIGIT])[answers], batch.labels.cpu().numpy()).mean())


@torch.no_grad()
def symbol_outputs(network: Network, images: Tensor) -> Outputs:
    device = next(network.parameters()).device
    return join([_as_arrays(*network(chunk.to(device))) for chunk in torch.split(images, CHUNK)])


def calibration_for(
    outputs: Outputs, batch: Batch, digit_counts: Sequence[int], settings: Loss, singles_per_pair: float
) -> Calibration:
    """A network that counts gets thresholds too, for runners that take only its scores."""
    truth = batch.labels.cpu().numpy()
    saturating = settings.kind == "likelihood"  # It has no margin, so it drives scores on towards 0 and 1.
    fitted = fit_calibration(outputs["scores"], truth, digit_counts, "", saturating, singles_per_pair)
    return replace(
        fitted, counting=fit_counting(outputs, truth, singles_per_pair) if settings.kind == "counting" else None
    )


def symbol_error(outputs: Outputs, batch: Batch, digit_counts: Sequence[int], calibration: Calibration) -> float:
    answers = decide(outputs, "auto", digit_counts, calibration).digits
    return float(wrong_images(answers, batch.labels.cpu().numpy()).mean())


def _as_arrays(scores: Tensor, poses: Tensor) -> Outputs:
    return {"scores": scores.cpu().numpy(), "poses": poses.cpu().numpy()}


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
    parts, loss = [], 0.0
    for chunk in _chunks(batch, objective.network, CHUNK):
        scores, poses = objective.network(chunk.images)
        loss += objective.losses(chunk, scores, poses).sum().item() * len(chunk.images)
        parts.append(_as_arrays(scores, poses))
    outputs = join(parts)
    if not np.isfinite(loss):
        return Validation(outputs["scores"], loss, 1.0)
    calibration = calibration_for(outputs, batch, digit_counts, objective.settings, SINGLES_PER_PAIR)
    return Validation(
        outputs["scores"], loss / len(batch.images), symbol_error(outputs, batch, digit_counts, calibration)
    )
