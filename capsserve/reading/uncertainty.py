"""How much a model's answer depends on which of its stored draws routes the capsules."""

import numpy as np

from ..tensors import Floats

_LEAST_SCORE = 1e-7


def spread(draws: Floats) -> Floats:
    """Scores under each draw, [N, S, classes], to the share of probability that a draw moves, on average, [N].

    A class's probability is in proportion to the odds of its score, as in training. The result is the draws' mean
    total variation distance from their average: 0 when all agree, and towards 1 when each gives its own answer.
    """
    scores = draws.clip(_LEAST_SCORE, 1 - _LEAST_SCORE)
    odds = scores / (1 - scores)
    chances = odds / odds.sum(axis=2, keepdims=True)
    moved: Floats = np.abs(chances - chances.mean(axis=1, keepdims=True)).sum(axis=2).mean(axis=1) / 2
    return moved
