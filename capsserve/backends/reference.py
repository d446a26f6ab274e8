"""PyTorch's outputs for a few images, kept in each bundle so that a GPU back end can prove itself before it serves."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from capsserve.bundle import Bundle
from capsserve.errors import BackendError, BundleError
from capsserve.graphs import Precision
from capsserve.tensors import Floats, Outputs

from .base import Backend

REFERENCE_FILE = "reference.safetensors"

# Bounds on the mean of `differences`.
TOLERANCES: dict[Precision, float] = {"fp32": 1e-4, "fp16": 0.005, "int8": 0.04}


def differences(found: Outputs, expected: Outputs) -> Floats:
    """Each image's largest difference in a score or a pose entry, relative where poses exceed 1; infinite for NaN."""
    scale = np.abs(expected["poses"]).max(axis=(1, 2), initial=1)
    poses = np.abs(found["poses"] - expected["poses"]).max(axis=(1, 2)) / scale
    largest: Floats = np.maximum(np.abs(found["scores"] - expected["scores"]).max(axis=1), poses)
    return np.where(np.isnan(largest), np.float32("inf"), largest)


def write_reference(folder: Path, pixels: NDArray[np.uint8], outputs: Outputs) -> None:
    tensors = {"pixels": pixels, "scores": outputs["scores"], "poses": outputs["poses"]}
    (folder / REFERENCE_FILE).write_bytes(save({name: np.ascontiguousarray(array) for name, array in tensors.items()}))


def read_reference(bundle: Bundle) -> tuple[Floats, Outputs]:
    if REFERENCE_FILE not in bundle.manifest.files:
        raise BundleError(f"bundle {bundle.folder} has no outputs to check a GPU against: run capsserve export on it")
    try:
        stored = load_file(bundle.folder / REFERENCE_FILE)
        return (stored["pixels"] / 255).astype(np.float32), {"scores": stored["scores"], "poses": stored["poses"]}
    except (SafetensorError, KeyError) as error:
        raise BundleError(f"{bundle.folder / REFERENCE_FILE} is damaged ({error}): export the bundle again") from error


def self_check(backend: Backend, bundle: Bundle, precision: Precision, sizes: list[int]) -> None:
    """Each batch size may have kernels of its own, so each reads all the images. This is the warm-up as well."""
    images, expected = read_reference(bundle)
    for size in sizes:
        rows = np.arange(-(-len(images) // size) * size) % len(images)
        found = [
            differences(
                backend.infer(images[batch]), {"scores": expected["scores"][batch], "poses": expected["poses"][batch]}
            )
            for batch in rows.reshape(-1, size)
        ]
        # A mean over each whole set of images, so that wrong rows cannot hide in a large batch.
        sets = np.array_split(np.concatenate(found), len(rows) // len(images))
        worst = max(float(each.mean()) for each in sets)
        if worst > TOLERANCES[precision]:
            raise BackendError(
                f"{backend.name} on {backend.device} failed its self-check at batch {size}: it differs from PyTorch by "
                f"{worst:.2g}, past the {TOLERANCES[precision]:g} allowed for {precision}; use another back end"
            )
