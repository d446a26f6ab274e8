import hashlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from capsserve.bundle import open_bundle
from capsserve.evaluation import affine, report, trials
from capsserve.evaluation.datasets import DIGITS, DataError, Labelled
from capsserve.evaluation.measures import confusion_matrix, wilson_interval
from capsserve.evaluation.pairs import make_pairs
from capsserve.evaluation.results import Result, run_trial
from capsserve.reading.calibration import Calibration


@pytest.fixture
def data(mnist):
    return Labelled("MNIST", mnist[0][:, None], mnist[1].astype(np.int64), DIGITS)


@pytest.fixture(scope="module")
def manifest():
    return open_bundle("digits").manifest


def test_the_multimnist_test_set_is_fixed(data):
    pairs = make_pairs(data.images[:, 0], data.labels, 1200)
    assert hashlib.sha256(pairs.images.tobytes() + pairs.labels.tobytes()).hexdigest()[:16] == "5f203e24c44d25ec"
    assert np.array_equal(make_pairs(data.images[:, 0], data.labels, 100).images, pairs.images[:100])


def test_pairs_are_of_two_classes_shifted_added_and_clipped():
    dots = np.array([100, 200], np.uint8).reshape(2, 1, 1)
    images, labels = make_pairs(dots, np.array([3, 5]), 3000)
    assert images.shape == (3000, 9, 9)
    assert labels.tolist() == [[3, 5], [5, 3]] * 1500
    assert {tuple(sorted(image[image > 0])) for image in images} == {(100, 200), (255,)}
    assert (images == 100).any(axis=0).all()
    with pytest.raises(DataError, match="two classes"):
        make_pairs(dots, np.array([3, 3]), 1)


def test_shifted_digits_are_unchanged_and_affine_ones_stay_in_the_frame(mnist):
    ink = mnist[0].sum(axis=(1, 2))
    assert np.array_equal(affine.make_shifted(mnist[0]).sum(axis=(1, 2)), ink)
    made = affine.make_affine(mnist[0], 1000)
    ratios = made.sum(axis=(1, 2)) / np.tile(ink, 2)
    assert made.shape == (1000, 40, 40)
    assert 0.8**2 * 0.97 < ratios.min() < 0.75 < 1.3 < ratios.max() < 1.2**2 * 1.03
    assert np.array_equal(affine.make_affine(mnist[0], 10), made[:10])


def test_pairs_are_scored_per_image_and_per_digit(manifest):
    trial = trials.Trial("pairs", np.zeros((4, 1, 36, 36), np.uint8), np.array([[1, 2], [2, 1], [1, 2], [1, 2]]), 4)
    scores = np.zeros((4, 10), np.float32)
    np.put_along_axis(scores, np.array([[1, 2], [1, 2], [3, 1], [4, 5]]), [[1, 1], [1, 0.01], [1, 1], [1, 0.3]], axis=1)
    by_thresholds = manifest.model_copy(update={"calibration": Calibration()})
    result = run_trial(trial, by_thresholds, lambda _: {"scores": scores, "poses": scores[..., None]})
    assert (result.measurement.error, result.measurement.per_digit_error, result.auto_error) == (2 / 4, 3 / 8, 3 / 4)
    assert result.mistakes == [2, 3]
    matrix = confusion_matrix(result.answers, trial.truth, 10)
    cells = {(true, answer): matrix[true, answer] for true, answer in np.argwhere(matrix).tolist()}
    assert cells == {(1, 1): 3, (2, 2): 2, (2, 3): 1, (1, 4): 1, (2, 5): 1}


@given(st.integers(1, 10_000).flatmap(lambda count: st.tuples(st.integers(0, count), st.just(count))))
def test_the_interval_is_wilsons(case):
    wrong, count = case
    expected = binomtest(wrong, count).proportion_ci(method="wilson")
    assert wilson_interval(wrong / count, count) == pytest.approx(tuple(expected), abs=1e-6)


def test_more_pairs_of_the_same_digits_do_not_narrow_the_interval(data, manifest):
    assert [trials.pair_trial(data, manifest, count).originals for count in (100, 5000)] == [100, 500]


def test_classes_are_matched_by_name(data, manifest):
    some = replace(data, images=data.images[:3], labels=np.array([0, 1, 0]), names=("7", "3"))
    assert trials.single_trial(some, manifest).truth.ravel().tolist() == [7, 3, 7]
    with pytest.raises(DataError, match="class 'cat', which model digits lacks"):
        trials.single_trial(replace(some, names=("7", "cat")), manifest)


def test_images_that_do_not_fit_are_refused(data, manifest):
    with pytest.raises(DataError, match=r"affNIST-like has images of \[1, 40, 40\].*never rescaled"):
        trials.affine_trial(data, manifest, 1)
    with pytest.raises(DataError, match="3 channels"):
        trials.pair_trial(replace(data, images=data.images.repeat(3, axis=1)), manifest)


def test_with_many_classes_only_the_commonest_mistakes_are_listed():
    trial = trials.Trial("many", np.zeros((4, 1, 2, 2)), np.array([[5], [40], [40], [7]]), 4)
    labels = tuple(f"c{index}" for index in range(50))
    result = Result(trial, labels, np.array([[6], [41], [41], [7]]), np.ones(4), 0.0)
    rows = [line.replace("|", "").split() for line in report.confusion_table(result).splitlines()[4:]]
    assert rows == [["c40", "c41", "2"], ["c5", "c6", "1"]]
