"""Round a convolution's weights so that their errors cancel on real inputs (GPTQ, Frantar et al., 2023).

Inputs that move together can stand in for each other, so each weight's error is handed on to those not yet rounded.
"""

import numpy as np
from numpy.typing import NDArray

from capsserve.tensors import Floats

from .convolutions import Convolution

_PATCHES = 4096
_BLOCK = 1024  # Errors are handed on within this many weights of a filter, which bounds the time.
_DAMPING = 0.3  # Keeps the result from leaning on correlations that only the calibration images have.


def round_kernel(kernel: Floats, largest: int, patches: Floats) -> NDArray[np.int8]:
    """`kernel` is in units of one step."""
    wanted = np.ascontiguousarray(kernel.reshape(len(kernel), -1).T, np.float32)
    for start in range(0, len(wanted), _BLOCK):
        weights, shares = wanted[start : start + _BLOCK], _shares(patches[:, start : start + _BLOCK])
        errors = np.zeros_like(weights)
        for index, weight in enumerate(weights):
            exact = weight - shares[index, :index] @ errors[:index]
            weight[:] = np.rint(exact).clip(-largest, largest)
            errors[index] = exact - weight
    return wanted.T.reshape(kernel.shape).astype(np.int8)


def mean_error(kernel: Floats, rounded_kernel: Floats, patches: Floats, step: float) -> Floats:
    """How far rounding moves each filter's mean result. Blank paper rounds alike everywhere, so this is not noise."""
    rounded = rounded_kernel.reshape(len(kernel), -1) @ (step * np.rint(patches / step).mean(axis=0))
    return np.asarray(rounded - kernel.reshape(len(kernel), -1) @ patches.mean(axis=0), np.float32)


def _shares(patches: Floats) -> Floats:
    """For each weight, how much of each earlier one's error it takes."""
    products = (patches.T @ patches).astype(np.float64)
    products += (_DAMPING * np.diag(products).mean() + 1e-6) * np.eye(len(products))
    lower = np.linalg.cholesky(np.linalg.inv(products))
    return np.asarray(lower / np.diag(lower), np.float32)


def sample_patches(layer: Convolution, inputs: Floats) -> Floats:
    """What a filter sees at some of its places, [patches, channels * rows * columns]."""
    random = np.random.default_rng(0)
    rows, columns = (
        random.integers(axis.outputs, size=(_PATCHES, 1)) * axis.stride
        + np.arange(axis.kernel) * dilation
        - axis.padding
        for axis, dilation in zip((layer.rows, layer.columns), layer.dilations, strict=True)
    )
    height, width = inputs.shape[2:]
    inside = ((rows >= 0) & (rows < height))[:, :, None] & ((columns >= 0) & (columns < width))[:, None]
    images = random.integers(len(inputs), size=(_PATCHES, 1, 1))
    seen = inputs[images, :, (rows % height)[:, :, None], (columns % width)[:, None]] * inside[..., None]
    return np.asarray(seen.transpose(0, 3, 1, 2).reshape(_PATCHES, -1), np.float32)
