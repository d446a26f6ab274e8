import json

import pytest

from tests.service.support import SEVEN, http_client, start_server
from tests.support import SAMPLES, assert_one_line_error, run_cli


@pytest.fixture(autouse=True)
def model_store(tmp_path, monkeypatch):
    monkeypatch.setenv("BENTOML_HOME", str(tmp_path))


@pytest.mark.slow
def test_a_stored_model_is_read_and_served_by_its_tag(tmp_path):
    assert run_cli("store", "em-mnist", "mine:first").stdout == "mine:first\n"
    assert run_cli("store", "digits", "mine").stdout.startswith("mine:")
    assert_one_line_error(run_cli("store", "digits", "mine:first"), 2, "mine:first")
    answer = run_cli("predict", SAMPLES / "overlap.png", "--model", "mine:latest", "--json")
    assert sorted(json.loads(answer.stdout)["digits"]) == [3, 4]
    with (
        start_server("--model", "mine:first", prefix=["env", f"BENTOML_HOME={tmp_path}"]) as server,
        http_client(server) as client,
    ):
        served = client.post("/v1/predict", content=SEVEN).json()
    assert (served["model"], served["predictions"][0]["text"]) == ("mine", "7")


def test_a_wrong_tag_is_named():
    assert_one_line_error(run_cli("predict", SAMPLES / "seven.png", "--model", "absent:latest"), 1, "absent:latest")
    assert_one_line_error(run_cli("store", "digits", "../Mine"), 2, "../Mine")
