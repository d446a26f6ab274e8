"""Fit a network to other data: another input size or other classes."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from capsserve.bundle.architecture import Architecture, CnnArchitecture, FinderArchitecture, LineArchitecture
from capsserve.bundle.manifest import Manifest
from capsserve.nn.networks import Network, build_network
from capsserve.nn.weights import stored_tensors
from capsserve.reading.alphabet import STORED_ALPHABETS

# The paper's largest grid of primary capsules is 10x10; the next layer grows with it.
_MAX_CELLS = 100
_NEW_PARTS = 0.1  # Scales what a grown network adds to the old one, which then starts out much as it was.
# The axis of each tensor that runs over the classes, in equal blocks.
_CLASS_AXES = {"classes.transforms": 1, "decoder.hidden.0.weight": 1, "classes.weight": 0, "classes.bias": 0}
_COLUMN_CLASS_AXES = {"head.transforms": 1, "head.logits.weight": 0, "head.logits.bias": 0}


def fit_architecture(architecture: Architecture, input_size: tuple[int, int, int], classes: int) -> Architecture:
    """Resize a network for its data.

    For a smaller input, kernels shrink until they fit. For a much larger one, the stem gains halving layers.
    """
    layout: dict[str, Any] = architecture.model_dump(mode="json") | {"input_size": input_size, "classes": classes}
    if input_size[1:] != architecture.input_size[1:] and not isinstance(
        architecture, LineArchitecture | FinderArchitecture
    ):
        grid = architecture.feature_grid if isinstance(architecture, CnnArchitecture) else architecture.primary_grid
        last = layout["stem"][-1] if layout["stem"] else {"channels": 32}
        halving = last | {"kernel": 3, "stride": 2, "padding": 1, "standardise": False}
        while _cells(_shrunk(layout)) > max(_MAX_CELLS, math.prod(grid)):
            layout["stem"].append(halving)
        layout = _shrunk(layout)
    return type(architecture).model_validate(layout)


def with_stored_alphabet(manifest: Manifest, checkpoint: Mapping[str, Tensor]) -> Manifest:
    """A line reader's run goes on with the alphabet that it began with."""
    for labels in STORED_ALPHABETS:
        architecture = manifest.architecture.model_copy(update={"classes": len(labels)})
        with torch.device("meta"):
            tensors = dict(build_network(architecture).named_parameters())
        if all(each.shape == checkpoint.get(f"network.{name}", each).shape for name, each in tensors.items()):
            parameters = sum(each.numel() for each in tensors.values())
            return manifest.model_copy(
                update={"architecture": architecture, "labels": labels, "parameters": parameters}
            )
    return manifest


def _shrunk(layout: dict[str, Any]) -> dict[str, Any]:
    side = min(layout["input_size"][1:])
    layers = []
    for layer in [*_layers(layout), *layout.get("capsules", [])]:
        kernel = min(layer["kernel"], side + 2 * layer.get("padding", 0))
        side = _after(layer | {"kernel": kernel, "pool": 1}, side)
        pool = min(layer.get("pool", 1), side)
        side //= pool
        layers.append(layer | {"kernel": kernel} | ({"pool": pool} if "pool" in layer else {}))
    stem, rest = layers[: len(layout["stem"])], layers[len(layout["stem"]) :]
    parts = {"stem": stem, "primary": rest[0] if rest else None, "capsules": rest[1:]}
    return {key: parts.get(key, value) for key, value in layout.items()}


def _cells(layout: dict[str, Any]) -> int:
    _, rows, columns = layout["input_size"]
    for layer in _layers(layout):
        rows, columns = _after(layer, rows), _after(layer, columns)
    return int(rows * columns)


def _layers(layout: dict[str, Any]) -> list[dict[str, int]]:
    return [*layout["stem"], *([layout["primary"]] if "primary" in layout else [])]


def _after(layer: dict[str, int], side: int) -> int:
    return ((side + 2 * layer.get("padding", 0) - layer["kernel"]) // layer["stride"] + 1) // layer.get("pool", 1)


@torch.no_grad()
def inherit_weights(
    network: Network, labels: tuple[str, ...], old: Mapping[str, Tensor], base: Manifest, grow: bool = False
) -> float:
    """Copy what fits, and return its share. Classes are matched by name; a new one keeps its random start."""
    kept = [(index, base.labels.index(label)) for index, label in enumerate(labels) if label in base.labels]
    tensors, copied = stored_tensors(network), 0
    for name, tensor in tensors.items():
        if name not in old:
            if grow and name.endswith(".1.weight"):  # The scale of a new layer's batch normalisation.
                tensor.mul_(_NEW_PARTS)
            continue
        parts = [(tensor, old[name])]
        if (axis := _COLUMN_CLASS_AXES.get(name)) is not None:  # Their last block is the blank.
            new_blocks, old_blocks = tensor.chunk(len(labels) + 1, axis), old[name].chunk(len(base.labels) + 1, axis)
            parts = [(new_blocks[new_index], old_blocks[old_index]) for new_index, old_index in [*kept, (-1, -1)]]
        if (axis := _CLASS_AXES.get(name)) is not None:
            new_blocks, old_blocks = tensor.chunk(len(labels), axis), old[name].chunk(len(base.labels), axis)
            parts = [(new_blocks[new_index], old_blocks[old_index]) for new_index, old_index in kept]
        for target, source in parts:
            if target.shape == source.shape:
                copied += target.copy_(source).numel()
            elif grow and target.ndim == source.ndim:
                shared = tuple(map(slice, map(min, target.shape, source.shape)))
                target[: len(source)].mul_(_NEW_PARTS)
                copied += target[shared].copy_(source[shared]).numel()
    return copied / sum(tensor.numel() for tensor in tensors.values())
