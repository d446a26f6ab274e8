import numpy as np
import pytest
import torch

from capsserve.evaluation.calibration import fit_counting
from capsserve.evaluation.measures import wrong_images
from capsserve.reading.calibration import Counting
from capsserve.reading.counting import answer_logits, likeliest, possible_answers
from capsserve.training.trainer.losses import class_masks, counting_loss


def outputs_of(scores, twice=-0.3, two=0.0):
    poses = np.zeros((1, 3, 4), np.float32)
    poses[:, :, -2], poses[:, 0, -1] = twice, two
    return {"scores": np.array([scores], np.float32), "poses": poses}


def random_outputs(count):
    rng = np.random.default_rng(0)
    return {"scores": rng.random((count, 3), np.float32), "poses": rng.normal(0, 0.1, (count, 3, 4)).astype(np.float32)}


@pytest.mark.parametrize(
    ("outputs", "counts", "digits"),
    [
        (outputs_of([0.1, 0.2, 0.1]), (0, 1, 2), [-1, -1]),
        (outputs_of([0.1, 0.2, 0.1]), (1,), [1, -1]),
        (outputs_of([0.7, 0.1, 0.9], two=-0.4), (0, 1, 2), [2, -1]),
        (outputs_of([0.4, 0.1, 0.9], two=0.4), (0, 1, 2), [2, 0]),
        (outputs_of([0.1, 0.9, 0.1], twice=0.3), (0, 1, 2), [1, 1]),
        (outputs_of([0.1, 0.9, 0.1], twice=0.3), (1,), [1, -1]),
    ],
)
def test_the_poses_say_how_many_digits_there_are(outputs, counts, digits):
    assert likeliest(outputs, counts, Counting())[0].tolist() == [digits]


def test_a_digit_that_is_asked_of_an_empty_picture_is_not_sure():
    assert likeliest(outputs_of([0.0, 0.3, 0.0]), (1,), Counting())[1] < 0.1


def test_training_minimises_the_chance_that_reading_reports():
    outputs = random_outputs(200)
    digits, chances = likeliest(outputs, (0, 1, 2), Counting())
    assert len(np.unique(np.sort(digits), axis=0)) == len(possible_answers(3).digits)
    masks = class_masks(torch.tensor(digits), 3)
    loss = counting_loss(torch.tensor(outputs["scores"]), torch.tensor(outputs["poses"]), masks)
    assert loss.item() == pytest.approx(-np.log(chances).mean(), rel=1e-4)


def test_the_fitted_sharpness_is_that_by_which_the_truth_was_drawn():
    outputs = random_outputs(5000)
    logits = 0.7 * answer_logits(outputs)
    truth = possible_answers(3).digits[(logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1)]
    assert fit_counting(outputs, truth).sharpness == pytest.approx(0.7, abs=0.051)
    assert fit_counting(outputs, truth, 10).pair_bias < fit_counting(outputs, truth, 1).pair_bias


def test_one_digit_is_no_answer_to_two_of_its_class():
    answers, truth = np.array([[7, -1], [7, 7], [7, 7], [7, 1]]), np.array([[7, 7], [7, 7], [7, -1], [7, 7]])
    assert wrong_images(answers, truth).tolist() == [True, False, True, True]
