import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from capsserve.drawing.explanation import draw_explanation
from capsserve.model import Model
from capsserve.reading.options import ReadOptions
from tests.support import SAMPLES, assert_one_line_error, run_cli


@pytest.fixture(scope="module")
def model():
    return Model("digits", threads=1)


def read(model, picture):
    options = ReadOptions(poses=True, crop=True)
    return model.read([picture], options)[0]


def tints(image):
    """Whether the row of large pictures has orange and blue pixels."""
    red, _, blue = np.asarray(image.crop((0, 80, 640, 224)), int).transpose(2, 0, 1)
    return bool((red - blue > 60).any()), bool((blue - red > 60).any())


def test_each_digit_gets_a_colour_and_a_grid_of_its_dimensions(model):
    pictures = np.full((60, 60), 255, np.uint8), SAMPLES / "seven.png", SAMPLES / "overlap.png"
    none, one, two = (draw_explanation(model, read(model, picture)) for picture in pictures)
    assert [tints(image) for image in (none, one, two)] == [(False, False), (True, False), (True, True)]
    assert two.height - one.height > 5 * 54


def test_each_dimension_is_nudged_alone(model, monkeypatch):
    prediction, decoded = read(model, SAMPLES / "seven.png"), []
    reconstruct = model.reconstruct
    monkeypatch.setattr(model, "reconstruct", lambda poses, digits: decoded.append(poses) or reconstruct(poses, digits))
    draw_explanation(model, prediction)
    nudges = np.stack([poses - prediction.poses for poses in decoded if poses.ndim == 3][:16])
    expected = np.eye(16)[:, None] * np.linspace(-0.25, 0.25, 5)[:, None]
    np.testing.assert_allclose(nudges[:, :, 7], expected, atol=1e-6)
    assert not np.delete(nudges, 7, axis=2).any()


def test_a_model_without_a_decoder_and_with_long_labels_is_drawn_too(model, monkeypatch):
    labels = tuple(f"класс\n{'very long ' * 50}{index}" for index in range(10))
    architecture = model.manifest.architecture.model_copy(update={"decoder": ()})
    prediction = replace(read(model, SAMPLES / "seven.png"), labels=[labels[7]])
    plain = model.manifest.model_copy(update={"architecture": architecture, "labels": labels})
    monkeypatch.setattr(model, "manifest", plain)
    image = draw_explanation(model, prediction)
    assert tints(image) == (False, False)
    assert image.height < 350


def test_the_command_needs_no_torch(tmp_path):
    out = tmp_path / "new" / "why.png"
    result = run_cli(
        "explain", SAMPLES / "overlap.png", "--out", out, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "onnxruntime" in imported
    assert not imported & {"torch", "matplotlib"}
    with Image.open(out) as image:
        assert tints(image) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "code", "word"),
    [
        (["seven.png", "--out", "seven.png"], 2, "the picture itself"),
        (["seven.png", "--out", "why.png", "--template", "gone.json"], 2, "gone.json"),
        (["missing.png", "--out", "why.png"], 1, "missing.png does not exist"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, arguments, code, word):
    shutil.copy(SAMPLES / "seven.png", tmp_path)
    assert_one_line_error(run_cli("explain", *arguments, cwd=tmp_path), code, word)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [(SAMPLES / "seven.png").read_bytes()]
