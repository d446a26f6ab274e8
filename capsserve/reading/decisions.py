"""From class scores to how many digits there are, which, and how sure that is.

Thresholds are applied in plain Python: most calls hold one image, for which NumPy would take ten times as long.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..tensors import Floats, Integers, Outputs
from .calibration import Calibration, Odds
from .counting import NO_DIGIT as NO_DIGIT
from .counting import likeliest

Digits = Literal["auto", 1, 2, "row", "number"]

MAX_DIGITS = 2

_UNFITTED = Odds()


@dataclass(frozen=True)
class Decisions:
    digits: Integers  # [N, MAX_DIGITS], best first, filled up with NO_DIGIT.
    confidence: Floats  # [N]


def decide(outputs: Outputs, digits: Digits, digit_counts: Sequence[int], calibration: Calibration) -> Decisions:
    if calibration.counting is None:
        return by_thresholds(outputs["scores"], digits, digit_counts, calibration)
    return Decisions(*likeliest(outputs, digit_counts if isinstance(digits, str) else [digits], calibration.counting))


def by_thresholds(scores: Floats, digits: Digits, digit_counts: Sequence[int], calibration: Calibration) -> Decisions:
    chosen, confidence = [], []
    for row in scores.tolist():
        ranked = ranked_scores(row)
        if not isinstance(digits, str):
            count: int = digits
        else:
            count = min(max(_count_digits(ranked, calibration), min(digit_counts)), max(digit_counts))
        best = sorted(range(len(row)), key=row.__getitem__, reverse=True)[:count]
        chosen.append(best + [NO_DIGIT] * (MAX_DIGITS - len(best)))

        features = cut_features(ranked, count, calibration.saturating)
        log_odds = _weigh(features, count, calibration.given)
        if isinstance(digits, str):
            # Having to find the count as well never makes an answer surer, though its fitted line may say so far out.
            log_odds = min(_weigh(features, count, calibration.auto), log_odds if count else math.inf)
        confidence.append(0.5 + 0.5 * math.tanh(log_odds / 2))
    return Decisions(np.array(chosen, np.int32).reshape(-1, MAX_DIGITS), np.array(confidence, np.float32))


def ranked_scores(scores: Sequence[float]) -> list[float]:
    """A 1 and then the best scores, so that a cut after k digits lies between places k and k + 1."""
    return [1.0, *sorted(scores, reverse=True), 0.0, 0.0, 0.0][: MAX_DIGITS + 2]


def second_evidence(ranked: Sequence[float], support: float) -> float:
    """One ambiguous digit lowers the best score as it raises the runner-up. Two digits raise the third as well."""
    return ranked[2] + support * (ranked[1] + ranked[3] - 1)


def cut_features(ranked: Sequence[float], count: int, saturating: bool) -> tuple[float, float]:
    """What `Odds` weighs: the weakest score kept and the strongest dropped."""
    kept, dropped = ranked[count : count + 2]
    return (_stretched(kept), _stretched(dropped)) if saturating else (kept, dropped)


def _stretched(score: float) -> float:
    """Its log-odds, scaled to be the score itself near 0.5."""
    score = min(max(score, 1e-6), 1 - 1e-6)
    return 0.5 + math.log(score / (1 - score)) / 4


def _count_digits(ranked: Sequence[float], calibration: Calibration) -> int:
    if ranked[1] < calibration.first_threshold:
        return 0
    return 1 + (second_evidence(ranked, calibration.second_support) >= calibration.second_threshold)


def _weigh(features: tuple[float, float], count: int, odds: Mapping[int, Odds]) -> float:
    line = odds.get(count, _UNFITTED)
    return line.bias + line.weakest_kept * features[0] + line.strongest_dropped * features[1]
