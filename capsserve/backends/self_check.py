"""PyTorch's outputs for a few images, kept in each bundle so that a GPU back end can prove itself before it serves."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from capsserve.bundle import Bundle
from capsserve.bundle.graphs import Precision
from capsserve.errors import BackendError, BundleError
from capsserve.tensors import Floats, Outputs

from .base import Backend
from .batches import round_up

REFERENCE_FILE = "reference.safetensors"

# Bounds on `differences`. A network with hard gates jumps where rounding flips one, so one image in sixteen may
# pass its precision's bound, up to a second that still catches a row with another image's answer.
TOLERANCES: dict[Precision, float] = {"fp32": 1e-4, "fp16": 0.02, "int8": 0.1}
OUTLIER_SHARE = 1 / 16
OUTLIER_TOLERANCE = 0.3


def differences(found: Outputs, expected: Outputs) -> Floats:
    """Each image's largest difference in a score or a pose entry, relative where poses exceed 1; infinite for NaN."""

    def peak(values: Floats) -> Floats:
        return np.asarray(np.abs(values).reshape(len(values), -1).max(axis=1))

    poses = peak(found["poses"] - expected["poses"]) / np.maximum(peak(expected["poses"]), 1)
    largest: Floats = np.maximum(peak(found["scores"] - expected["scores"]), poses)
    return np.where(np.isnan(largest), np.float32("inf"), largest)


def mismatch(gaps: Floats, precision: Precision) -> str | None:
    """How these `differences` break the bounds, if they do."""
    tolerance = TOLERANCES[precision]
    past = int((gaps > tolerance).sum())
    if past <= len(gaps) * OUTLIER_SHARE and gaps.max() <= OUTLIER_TOLERANCE:
        return None
    worst = "with NaN or infinity" if np.isinf(gaps.max()) else f"by up to {gaps.max():.2g}"
    return f"{past} of {len(gaps)} images differ from PyTorch by more than the {tolerance:g} for {precision}, {worst}"


def first_mismatch(
    infer: Callable[[Floats], Outputs], images: Floats, expected: Outputs, precision: Precision, sizes: Iterable[int]
) -> str | None:
    """Each batch size may have kernels of its own, so each reads all the images, repeated to fill it."""
    for size in sizes:
        batches = (np.arange(round_up(len(images), size)) % len(images)).reshape(-1, size)
        gaps = [
            differences(infer(images[rows]), {"scores": expected["scores"][rows], "poses": expected["poses"][rows]})
            for rows in batches
        ]
        if problem := mismatch(np.concatenate(gaps), precision):
            return f"at batch {size}, {problem}"
    return None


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


def self_check(backend: Backend, bundle: Bundle, sizes: Iterable[int]) -> None:
    """Compare a back end with the bundle's stored outputs, which also warms it up."""
    if problem := first_mismatch(backend.infer, *read_reference(bundle), backend.precision, sizes):
        raise BackendError(f"{backend.name} on {backend.device} failed its self-check: {problem}")
