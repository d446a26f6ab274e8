"""Compare answers with the truth. Both are [N, 1 or 2] class indices in any order, with -1 for no digit."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsserve.reading.decisions import NO_DIGIT

_Z_95 = 1.959964


def wrong_images(answers: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.bool_]:
    """One missed or extra digit makes the whole image wrong."""
    return np.asarray(unmatched(truth, answers).any(axis=1) | unmatched(answers, truth).any(axis=1))


def unmatched(digits: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of `digits` are not among the same image's `others`. A digit that stands twice needs two."""
    occurrence = np.tril(digits[:, :, None] == digits[:, None, :]).sum(axis=2)
    available = (digits[:, :, None] == others[:, None, :]).sum(axis=2)
    missing: NDArray[np.bool_] = (digits != NO_DIGIT) & (occurrence > available)
    return missing


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """The 95% interval of a rate seen in `count` independent trials; it stays honest at 0 and on small sets."""
    pull = _Z_95**2 / count
    centre = (rate + pull / 2) / (1 + pull)
    radius = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(rate, centre - radius)), min(1.0, max(rate, centre + radius))


def confusion_matrix(answers: NDArray[Any], truth: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """Counts by [true class, answer], for as many answers as digits. A missed digit goes with the wrong answer."""
    missed = unmatched(truth, answers)
    answered = truth.copy()
    answered[missed] = answers[unmatched(answers, truth)]
    return np.bincount((truth * classes + answered).ravel(), minlength=classes**2).reshape(classes, classes)
