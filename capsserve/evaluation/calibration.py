"""Fit a model's thresholds and confidence to images that it was not trained on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsserve.reading.calibration import Calibration, Counting, LineOdds, Odds
from capsserve.reading.counting import answer_logits, possible_answers
from capsserve.reading.decisions import (
    MAX_DIGITS,
    NO_DIGIT,
    by_thresholds,
    cut_features,
    ranked_scores,
    second_evidence,
)
from capsserve.reading.options import Digits
from capsserve.tensors import Floats, Outputs

SINGLES_PER_PAIR = 4.0  # Assumed for real use, whatever their shares in the set that is fitted to.
# Pulls the fit towards the default line, which keeps it sane on a small set or on one with no mistakes.
_PRIOR_STRENGTH = 0.05
_LINE_PRIOR_STRENGTH = 2.0  # A line reader's chances are nearly right as they are, and a user's set is small.
_FALSE_DIGIT_WEIGHT = 0.5  # Against a missed digit. In use, most empty pictures never reach the model.
_SUPPORTS = (0.0, 0.25, 0.5, 0.75)
_SHARPNESSES = np.linspace(0.5, 1.5, 21)
_THRESHOLDS = np.linspace(0.1, 0.9, 81)


def fit_calibration(
    scores: Floats,
    truth: NDArray[Any],
    digit_counts: Sequence[int],
    fitted_on: str,
    saturating: bool = False,
    singles_per_pair: float = SINGLES_PER_PAIR,
) -> Calibration:
    """Fit thresholds and confidence.

    `scores` is [N, classes]; `truth` is [N, 1 or 2], with -1 where there is no digit.
    """
    truth = np.pad(truth, ((0, 0), (0, MAX_DIGITS - truth.shape[1])), constant_values=NO_DIGIT)
    true_counts = (truth != NO_DIGIT).sum(axis=1)
    ranked = np.array([ranked_scores(row) for row in scores.tolist()], np.float32)
    _, first = _threshold(ranked[true_counts == 0, 1], ranked[true_counts > 0, 1], _FALSE_DIGIT_WEIGHT)
    singles, pairs = (ranked[true_counts == count].tolist() for count in (1, 2))
    weight = singles_per_pair * len(pairs) / max(1, len(singles))
    _, second, support = min(
        (*_threshold(_evidence(singles, each), _evidence(pairs, each), weight), each) for each in _SUPPORTS
    )
    thresholds = Calibration(
        first_threshold=first,
        second_threshold=second,
        second_support=support,
        saturating=saturating,
    )

    def fit(digits: Digits, rows: NDArray[np.bool_]) -> dict[int, Odds]:
        answers = by_thresholds(scores[rows], digits, digit_counts, thresholds).digits
        right = (np.sort(answers, axis=1) == np.sort(truth[rows], axis=1)).all(axis=1)
        counts = (answers != NO_DIGIT).sum(axis=1)
        cuts = zip(ranked[rows].tolist(), counts.tolist(), strict=True)
        features = np.array([(1, *cut_features(row, count, saturating)) for row, count in cuts])
        return {int(count): _fit_odds(features[counts == count], right[counts == count]) for count in np.unique(counts)}

    # A caller who gives the count is usually right about it, but may still send an empty picture.
    given = {count: fit(count, np.isin(true_counts, (0, count))) for count in (1, 2) if count in digit_counts}
    return replace(
        thresholds,
        auto=fit("auto", np.ones(len(scores), bool)),
        given={count: odds for fitted in given.values() for count, odds in fitted.items()},
        fitted_on=fitted_on,
    )


def fit_counting(outputs: Outputs, truth: NDArray[Any], singles_per_pair: float = SINGLES_PER_PAIR) -> Counting:
    """The sharpness that makes the truth likeliest, and the bias from this share of pairs to the one in use."""
    answers, logits = possible_answers(outputs["scores"].shape[1]), answer_logits(outputs)
    truth = np.pad(truth, ((0, 0), (0, MAX_DIGITS - truth.shape[1])), constant_values=NO_DIGIT)
    is_true = (np.sort(truth, axis=1)[:, None] == np.sort(answers.digits, axis=1)).all(axis=2)
    leads = logits - logits[is_true][:, None]
    surprise = [np.logaddexp.reduce(sharpness * leads, axis=1).mean() for sharpness in _SHARPNESSES]
    _, singles, pairs = np.bincount(answers.counts[is_true.argmax(axis=1)], minlength=3).clip(min=1)
    bias = math.log(singles / (pairs * singles_per_pair))
    return Counting(round(float(_SHARPNESSES[np.argmin(surprise)]), 2), round(bias, 2))


def fit_line_odds(confidences: Sequence[float], right: Sequence[bool]) -> LineOdds:
    chances = np.clip(confidences, 1e-3, 1 - 1e-3)
    features = np.column_stack([np.ones_like(chances), np.log(chances / (1 - chances))])
    bias, slope = _logistic_regression(features, np.array(right), [0.0, 1.0], _LINE_PRIOR_STRENGTH)
    return LineOdds(bias=bias, slope=max(slope, 0.1))  # Whatever the labels say, a likelier text stays the surer.


def _evidence(ranked: list[list[float]], support: float) -> Floats:
    return np.array([second_evidence(row, support) for row in ranked], np.float32)


def _threshold(absent: Floats, present: Floats, absent_weight: float) -> tuple[float, float]:
    """The fewest mistakes and their cut, smoothed so that it falls in the middle of a gap and not on one image."""
    if not len(absent) or not len(present):
        return 0.0, 0.5
    cuts = _THRESHOLDS[:, None]
    invented, missed = np.tanh((absent - cuts) / 0.05).sum(axis=1), np.tanh((cuts - present) / 0.05).sum(axis=1)
    mistakes = absent_weight * invented + missed
    return float(mistakes.min()), round(float(_THRESHOLDS[mistakes.argmin()]), 2)


def _fit_odds(features: Floats, right: NDArray[np.bool_]) -> Odds:
    default = Odds()
    prior = [default.bias, default.weakest_kept, default.strongest_dropped]
    bias, weakest_kept, strongest_dropped = _logistic_regression(features, right, prior, _PRIOR_STRENGTH)
    return Odds(bias=bias, weakest_kept=weakest_kept, strongest_dropped=strongest_dropped)


def _logistic_regression(
    features: NDArray[Any], right: NDArray[np.bool_], prior: list[float], strength: float
) -> list[float]:
    """By Newton's method, with steps bounded so that it cannot diverge."""
    weights = np.array(prior)
    for _ in range(100):
        chance = 0.5 + 0.5 * np.tanh(features @ weights / 2)
        gradient = features.T @ (chance - right) + strength * (weights - prior)
        curvature = (features.T * (chance * (1 - chance))) @ features + strength * np.eye(len(prior))
        step = np.linalg.solve(curvature, gradient)
        weights -= step / max(1.0, float(np.abs(step).max()))
    return [round(weight, 4) for weight in weights.tolist()]
