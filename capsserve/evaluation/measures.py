"""Compare answers with the truth. Both are [N, 1 or 2] class indices in any order, with -1 for no digit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsserve.decisions import NO_DIGIT


def wrong_images(answers: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.bool_]:
    """One missed or extra digit makes the whole image wrong."""
    wrong: NDArray[np.bool_] = unmatched(truth, answers).any(axis=1) | unmatched(answers, truth).any(axis=1)
    return wrong


def unmatched(digits: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of `digits` are not among the same image's `others`."""
    missing: NDArray[np.bool_] = (digits != NO_DIGIT) & (digits[:, :, None] != others[:, None, :]).all(axis=2)
    return missing
