import numpy as np
import pytest

from capsserve.evaluation.calibration import fit_calibration
from capsserve.reading.calibration import Calibration, Odds
from capsserve.reading.decisions import by_thresholds, second_evidence

SCORES = np.array([[0.1, 0.2, 0.3], [0.1, 0.9, 0.3], [0.7, 0.1, 0.9]], np.float32)


@pytest.mark.parametrize(
    ("digits", "counts", "answers"),
    [
        ("auto", (0, 1, 2), [[-1, -1], [1, -1], [2, 0]]),
        ("auto", (1,), [[2, -1], [1, -1], [2, -1]]),
        ("auto", (2,), [[2, 1], [1, 2], [2, 0]]),
        (1, (0, 1, 2), [[2, -1], [1, -1], [2, -1]]),
    ],
)
def test_count_follows_thresholds_within_what_the_model_reads(digits, counts, answers):
    assert by_thresholds(SCORES, digits, counts, Calibration()).digits.tolist() == answers


def test_fitted_confidence_is_the_chance_of_being_right():
    rng = np.random.default_rng(0)
    best, second = rng.uniform(0.6, 1, 20_000), rng.uniform(0, 0.6, 20_000)
    chance = 1 / (1 + np.exp(1 - 5 * best + 4 * second))
    truth = (rng.random(20_000) > chance).astype(int)[:, None]
    scores = np.stack([best, second], axis=1).astype(np.float32)
    calibration = fit_calibration(scores, truth, (1,), "a test")
    assert np.abs(by_thresholds(scores, 1, (1,), calibration).confidence - chance).mean() < 0.01


def test_fitted_threshold_falls_between_singles_and_pairs_and_favours_singles():
    scores = np.array([[0.9, 0.6, 0]] * 50 + [[0.9, 0.8, 0]] * 50, np.float32)
    truth = np.array([[0, -1]] * 50 + [[0, 1]] * 50)
    assert fit_calibration(scores, truth, (1, 2), "a test").second_threshold == pytest.approx(0.72, abs=0.01)
    evenly = fit_calibration(scores, truth, (1, 2), "a test", singles_per_pair=1)
    midway = second_evidence([1, 0.9, 0.7, 0], evenly.second_support)
    assert evenly.second_threshold == pytest.approx(midway, abs=0.01)


def test_confidence_tells_right_from_wrong_where_scores_crowd_at_one():
    rng = np.random.default_rng(0)
    logits = rng.normal(4, 3, (4000, 2))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)[:, None]
    scores = (1 / (1 + np.exp(-logits))).astype(np.float32)
    confidence = by_thresholds(
        scores, 1, (1,), fit_calibration(scores, truth, (1,), "a test", saturating=True)
    ).confidence
    chance = 1 / (1 + np.exp(-np.abs(logits[:, 0] - logits[:, 1])))
    assert np.abs(confidence - chance).mean() < 0.03


def test_a_weak_digit_is_no_surer_for_having_been_counted():
    calibration = Calibration(auto={1: Odds(bias=6, weakest_kept=0)}, given={1: Odds(bias=-7, weakest_kept=14)})
    weak = np.array([[0.55, 0.1, 0]], np.float32)
    auto, given = (by_thresholds(weak, digits, (0, 1, 2), calibration).confidence for digits in ("auto", 1))
    assert auto == given < 0.6


def test_the_other_scores_tell_a_pair_from_one_ambiguous_digit():
    scores = np.array([[0.7, 0.55, 0.05]] * 50 + [[0.95, 0.55, 0.3]] * 50, np.float32)
    truth = np.array([[0, -1]] * 50 + [[0, 1]] * 50)
    assert (
        by_thresholds(scores, "auto", (1, 2), fit_calibration(scores, truth, (1, 2), "a test")).digits == truth
    ).all()
