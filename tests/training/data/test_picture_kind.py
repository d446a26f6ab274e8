"""The preparation that a folder of pictures gets."""

import cv2
import numpy as np
import pytest
from PIL import Image

from capsserve.bundle import open_bundle, read_manifest
from capsserve.evaluation.datasets import read_idx_set
from capsserve.training.config.files import load_recipe
from capsserve.training.data.picture_kind import needs_whole_pictures
from tests.support import fashion_mnist, run_cli, sample_digits


def write_classes(folder, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{index}.png")
    return folder


def clothes(folder):
    images, labels = read_idx_set(fashion_mnist(), "test")
    return write_classes(folder, images[:60].reshape(-1, 28, 28), labels[:60])


def is_scaled_whole(folder, *overrides):
    return needs_whole_pictures(load_recipe("fine-tune", overrides), open_bundle("digits").manifest, folder)


@pytest.mark.parametrize(
    "drawn",
    [
        lambda digit: digit,
        lambda digit: 255 - cv2.resize(digit[4:24, 4:24], (12, 12), interpolation=cv2.INTER_AREA),
        lambda digit: (cv2.resize(255 - np.pad(digit.T, 9), (150, 150)) * np.linspace(0.6, 1, 150)).astype(np.uint8),
    ],
    ids=["mnist", "bold", "other signs on shaded paper"],
)
def test_writing_is_cut_out(drawn, tmp_path):
    images, labels = sample_digits()
    assert not is_scaled_whole(write_classes(tmp_path, map(drawn, images[:30]), labels[:30]))


def test_things_are_scaled_whole_unless_the_recipe_says_otherwise(tmp_path):
    (clothes(tmp_path) / "0" / "0-notes.txt").write_text("notes")
    assert [is_scaled_whole(tmp_path, *each) for each in ([], ["preparation.method=crop"])] == [True, False]


@pytest.mark.slow
def test_a_run_says_what_it_chose_and_keeps_to_it_when_resumed(tmp_path):
    command = [
        "train",
        "fine-tune",
        "--data",
        clothes(tmp_path / "data"),
        "--out",
        tmp_path / "run",
        "--set",
        "steps=2",
    ]
    for flags in ([], ["--resume"]):
        result = run_cli(*command, *flags)
        assert result.returncode == 0, result.stderr
        assert "the pictures are not writing" in result.stderr
        assert read_manifest(tmp_path / "run").preparation.method == "resize"
        (tmp_path / "run" / "model.json").unlink()  # As if it had been stopped before the export.
