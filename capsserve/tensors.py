"""The arrays that go into and come out of a network."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import TensorError

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]

# Resampling overshoots 0..1 a little; standardised or 0..255 input overshoots by far more.
_RANGE_SLACK = 0.25


class Outputs(TypedDict):
    scores: Floats  # [N, classes], each 0..1
    poses: Floats  # [N, classes, pose dimensions]


def fit_batch(batch: ArrayLike, input_size: tuple[int, int, int]) -> Floats:
    """Check a user's [N, C, H, W] tensor and centre it in the model's input by zero padding."""
    channels, height, width = input_size
    try:
        array = np.asarray(batch)
    except (ValueError, TypeError) as error:
        raise TensorError(f"the input is not a tensor: {error}") from error
    if array.dtype.kind not in "biuf":
        raise TensorError(f"the tensor holds {array.dtype} values: send float32 in 0..1")
    if array.ndim != 4 or array.shape[1] != channels or 0 in array.shape[1:]:
        raise TensorError(f"the tensor has shape {list(array.shape)}: expected [N, {channels}, {height}, {width}]")
    if array.shape[2] > height or array.shape[3] > width:
        raise TensorError(
            f"the tensor has shape {list(array.shape)}, larger than the model's [N, {channels}, {height}, {width}]: "
            "tensors are never rescaled, so send it as a picture"
        )
    if array.size:
        _check_values(float(array.min()), float(array.max()))
    if array.shape[2:] == (height, width):
        return np.ascontiguousarray(array, dtype=np.float32)
    top, left = (height - array.shape[2]) // 2, (width - array.shape[3]) // 2
    padded = np.zeros((len(array), *input_size), np.float32)
    padded[:, :, top : top + array.shape[2], left : left + array.shape[3]] = array
    return padded


def _check_values(lowest: float, highest: float) -> None:
    if not (np.isfinite(lowest) and np.isfinite(highest)):
        raise TensorError("the tensor holds NaN or infinity: send finite values in 0..1")
    if lowest < -_RANGE_SLACK or highest > 1 + _RANGE_SLACK:
        raise TensorError(
            f"the tensor's values run from {lowest:g} to {highest:g}: scale them to 0..1 (divide 8-bit pixels by 255)"
        )


def slice_outputs(outputs: Outputs, start: int, stop: int) -> Outputs:
    return {"scores": outputs["scores"][start:stop], "poses": outputs["poses"][start:stop]}
