"""Turn a recipe's data settings and --data into batches, a validation split and the shape of the model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from capsserve.architecture import Architecture
from capsserve.evaluation.datasets import read_idx_set
from capsserve.images.settings import Preparation
from capsserve.manifest import Manifest

from .batches import Batch, Sampler
from .pictures.settings import PictureData
from .recipe import Recipe
from .samplers import ImageSampler

DIGITS = tuple("0123456789")


@dataclass(frozen=True)
class TrainingData:
    name: str
    sampler: Sampler
    validation: Batch
    architecture: Architecture  # The recipe's or the starting model's, fitted to the data.
    labels: tuple[str, ...]
    digit_counts: tuple[Literal[0, 1, 2], ...]
    preparation: Preparation
    checksum: str | None = None


def open_data(recipe: Recipe, base: Manifest | None, path: Path | None, device: torch.device) -> TrainingData:
    architecture = base.architecture if base else recipe.architecture
    assert architecture is not None
    preparation = recipe.preparation or (base.preparation if base else Preparation())
    if isinstance(recipe.data, PictureData):
        from .pictures.sampler import open_pictures

        sampler, validation = open_pictures(
            recipe.data, path, architecture.input_size, preparation, device, recipe.seed
        )
        return TrainingData("Generated pictures", sampler, validation, architecture, DIGITS, (0, 1, 2), preparation)
    assert path is not None
    images, labels = map(torch.from_numpy, read_idx_set(path, "train"))
    held = round(len(labels) * recipe.data.validation)
    size = architecture.input_size[1:]
    plain = recipe.data.model_copy(update={"warp": False})
    validation = ImageSampler(images[-held:, None], labels[-held:], size, plain).around(
        torch.arange(held), torch.Generator().manual_seed(0)
    )
    sampler = ImageSampler(images[:-held, None].to(device), labels[:-held].to(device), size, recipe.data)
    return TrainingData("MNIST", sampler, validation, architecture, DIGITS, (1, 2), preparation)
