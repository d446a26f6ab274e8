import json
import os

import numpy as np
import pytest

from capsserve.errors import UsageError
from capsserve.reading.uncertainty import spread
from tests.harness.occlusion import hidden
from tests.support import SAMPLES, run_cli

MODEL, SEVEN = "uncertainty-mnist", SAMPLES / "seven.png"


def test_spread_runs_from_agreement_to_an_answer_for_each_draw():
    agreeing, split, even_odds = [[1, 0], [1, 0]], [[1, 0], [0, 1]], [[0.75, 0.5], [0.5, 0.5]]
    assert spread(np.float32([agreeing, split, even_odds])).tolist() == pytest.approx([0, 0.5, 0.125], abs=1e-6)
    assert spread(np.eye(10, dtype=np.float32)[None]).item() == pytest.approx(0.9)


def test_it_comes_only_on_request_and_changes_nothing_else(load):
    plain = load(MODEL).predict(SEVEN).to_dict()
    asked = load(MODEL).predict(SEVEN, uncertainty=True).to_dict()
    assert 0 < asked.pop("uncertainty") < 0.1
    assert asked == plain


def test_it_is_the_same_in_any_batch_and_on_any_back_end(load, mnist):
    digits = hidden(mnist[0][:3], 12)
    together = load(MODEL).predict([b"no picture", *digits], raw=True, uncertainty=True)
    alone = [load(MODEL, "torch").predict(digit, raw=True, uncertainty=True) for digit in digits]
    assert together[0].uncertainty is None
    assert [each.uncertainty for each in together[1:]] == pytest.approx([each.uncertainty for each in alone], abs=1e-4)


def test_it_rises_as_more_of_a_digit_is_hidden(load, mnist):
    predictions = (load(MODEL).predict(hidden(mnist[0][:60], side), raw=True, uncertainty=True) for side in (0, 10, 14))
    whole, part, most = (np.mean([each.uncertainty for each in found]) for found in predictions)
    assert 2 * whole < part < most


def test_a_page_is_as_uncertain_as_its_least_certain_field(load, mnist):
    page = np.pad(255 - np.hstack(mnist[0][:4]).repeat(3, 0).repeat(3, 1), ((0, 84), (0, 0)), constant_values=255)
    regions = [
        {"name": "one", "box": [0, 0, 84, 84], "digits": 1},
        {"name": "row", "box": [84, 0, 252, 84], "digits": "row"},
        {"name": "empty", "box": [0, 90, 336, 70], "digits": "row"},
    ]
    prediction = load(MODEL).predict(page, template={"regions": regions}, uncertainty=True)
    one, row, empty = (field.uncertainty for field in prediction.fields.values())
    assert min(one, row) > empty == 0
    assert prediction.uncertainty == max(one, row)


def test_a_model_without_draws_refuses_it(load):
    with pytest.raises(UsageError, match=f"digits stores no draws.*{MODEL}"):
        load("digits").predict(SEVEN, uncertainty=True)


def test_the_command_needs_no_torch():
    result = run_cli(
        "predict", SEVEN, "--model", MODEL, "--uncertainty", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert "torch" not in {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert json.loads(result.stdout)["uncertainty"] > 0
