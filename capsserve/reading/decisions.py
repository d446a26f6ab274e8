"""From class scores to how many digits there are, which, and how sure that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from capsserve.bundle.calibration import Calibration, Odds
from capsserve.tensors import Floats, Integers

Digits = Literal["auto", 1, 2, "row", "number"]

MAX_DIGITS = 2
NO_DIGIT = -1


@dataclass(frozen=True)
class Decisions:
    digits: Integers  # [N, MAX_DIGITS], best first, filled up with NO_DIGIT.
    confidence: Floats  # [N]


def decide(
    scores: Floats,
    digits: Digits,
    digit_counts: Sequence[int],
    calibration: Calibration,
    blank: NDArray[np.bool_] | None = None,
) -> Decisions:
    """Choose each picture's digits. Under `auto`, those marked `blank` hold none, whatever the model reads."""
    ranked = ranked_scores(scores)
    if isinstance(digits, str):
        counts = _count_digits(ranked, digit_counts, calibration)
        if blank is not None:
            counts[blank], ranked[blank, 1:] = 0, 0
    else:
        counts = np.full(len(scores), digits)

    best = np.argsort(-scores, axis=1, kind="stable")[:, :MAX_DIGITS]
    chosen = np.full((len(scores), MAX_DIGITS), NO_DIGIT, np.int32)
    chosen[:, : best.shape[1]] = best
    chosen[np.arange(MAX_DIGITS) >= counts[:, None]] = NO_DIGIT

    features = cut_features(ranked, counts, calibration.saturating)
    log_odds = _weigh(features, counts, calibration.given)
    if isinstance(digits, str):
        # Having to find the count as well never makes an answer surer, though its fitted line may say so far out.
        log_odds = np.minimum(_weigh(features, counts, calibration.auto), np.where(counts, log_odds, np.inf))
    return Decisions(chosen, (0.5 + 0.5 * np.tanh(log_odds / 2)).astype(np.float32))


def ranked_scores(scores: Floats) -> Floats:
    """Scores in falling order between a 1 and zeros, so that a cut after k digits lies between columns k and k + 1."""
    ranked = np.zeros((len(scores), scores.shape[1] + 1 + MAX_DIGITS), np.float32)
    ranked[:, 0] = 1
    ranked[:, 1:-MAX_DIGITS] = np.sort(scores, axis=1)[:, ::-1]
    return ranked


def second_evidence(ranked: Floats, support: float) -> Floats:
    """One ambiguous digit lowers the best score as it raises the runner-up. Two digits raise the third as well."""
    return (ranked[:, 2] + support * (ranked[:, 1] + ranked[:, 3] - 1)).astype(np.float32)


def _count_digits(ranked: Floats, digit_counts: Sequence[int], calibration: Calibration) -> NDArray[np.int64]:
    paired = second_evidence(ranked, calibration.second_support) >= calibration.second_threshold
    counts = np.where(ranked[:, 1] >= calibration.first_threshold, 1 + paired, 0)
    return np.minimum(np.maximum(counts, min(digit_counts)), max(digit_counts))


def _weigh(features: Floats, counts: NDArray[np.int64], odds: Mapping[int, Odds]) -> Floats:
    lines = [odds.get(count) or Odds() for count in range(MAX_DIGITS + 1)]
    weights = np.array([(line.bias, line.weakest_kept, line.strongest_dropped) for line in lines], np.float32)
    log_odds: Floats = (weights[counts] * features).sum(axis=1)
    return log_odds


def cut_features(ranked: Floats, counts: NDArray[np.int64], saturating: bool) -> Floats:
    """What `Odds` weighs, for each image: 1, the weakest score kept and the strongest dropped."""
    rows = np.arange(len(ranked))
    features = np.stack([ranked[:, 0], ranked[rows, counts], ranked[rows, counts + 1]], axis=1)
    if saturating:
        scores = features[:, 1:].clip(1e-6, 1 - 1e-6)
        features[:, 1:] = 0.5 + np.log(scores / (1 - scores)) / 4  # Near 0.5 this is the score itself.
    return features
