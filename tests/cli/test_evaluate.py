import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support import MNIST_SAMPLE, SAMPLES, assert_one_line_error, run_cli


def evaluate(*arguments):
    result = run_cli("evaluate", *arguments, "--data", MNIST_SAMPLE, "--json", "--threads", "1")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_singles_and_pairs_are_measured_without_torch(tmp_path, mnist, load):
    arguments = "digits", "--data", MNIST_SAMPLE, "--json", "--mistakes", tmp_path / "new" / "mistakes.png"
    result = run_cli("evaluate", *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "matplotlib", "scipy"}

    singles, pairs = json.loads(result.stdout)["results"]
    answers = load("digits").infer(mnist[0][:, None] / 255)["scores"].argmax(axis=1)
    assert sorted(mistake["index"] for mistake in singles["mistakes"]) == np.flatnonzero(answers != mnist[1]).tolist()
    assert np.sum(singles["confusion"], axis=1).tolist() == np.bincount(mnist[1]).tolist()
    assert (singles["dataset"], singles["per_digit_error"], pairs["dataset"]) == ("MNIST", None, "MultiMNIST (shift 4)")
    assert 0 < pairs["per_digit_error"] < pairs["error"] == len(pairs["mistakes"]) / 500 < 0.12
    assert pairs["interval"][0] < pairs["error"] < pairs["interval"][1]
    with Image.open(tmp_path / "new" / "mistakes.png") as sheet:
        assert sheet.height > 150


@pytest.mark.slow
def test_back_ends_agree():
    onnx, torch = (evaluate("digits", "--images", "100", "--backend", name) for name in ("onnxruntime", "torch"))
    assert (onnx["backend"], torch["backend"]) == ("onnxruntime", "torch")
    assert [each["confusion"] for each in onnx["results"]] == [each["confusion"] for each in torch["results"]]


def test_a_folder_is_measured_and_its_bad_pictures_are_named(tmp_path):
    for name in "17":
        (tmp_path / name).mkdir()
        shutil.copy(SAMPLES / "seven.png", tmp_path / name)
    (tmp_path / "7" / "empty.jpg").touch()
    result = run_cli("evaluate", "digits", "--data", tmp_path)
    assert result.returncode == 3
    assert "empty.jpg is empty" in result.stderr
    assert "50.00% (9.45 to 90.55)" in result.stdout
    assert "| 1 | 0 | 0 | 0 | 0 | 0 | 0 | 0 | 1 | 0 | 0 |" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "code", "word"),
    [(["--mistakes", "sheet.jpg"], 2, ".png"), (["--test", "affine"], 1, "do not fit model digits")],
)
def test_a_mistake_gets_one_line(arguments, code, word):
    assert_one_line_error(run_cli("evaluate", "digits", "--data", MNIST_SAMPLE, *arguments), code, word)
