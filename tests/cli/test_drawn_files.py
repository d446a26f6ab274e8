"""The pictures that commands draw replace nothing of the user's."""

import shutil

import pytest
from PIL import Image, PngImagePlugin

from tests.support import EXAM, SAMPLES, assert_one_line_error, run_cli

COMMANDS = {
    "explain": ["explain", SAMPLES / "seven.png", "--out"],
    "template": ["template", EXAM / "blank.png", "--out", "form.json", "--preview"],
    "evaluate": ["evaluate", "digits", "--data", "labels.csv", "--mistakes"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_picture_is_replaced_only_if_it_is_as_capsserve_drew_it(command, tmp_path):
    def draw(*flags):
        (tmp_path / "form.json").unlink(missing_ok=True)
        return run_cli(*COMMANDS[command], picture.name, *flags, cwd=tmp_path)

    picture = shutil.copyfile(SAMPLES / "number.png", tmp_path / "number.png")
    (tmp_path / "labels.csv").write_text(f"file,text\nnumber.png,2077\n{SAMPLES / 'seven.png'},7\n")
    assert_one_line_error(draw(), 1, "number.png already exists", "--overwrite")
    assert picture.read_bytes() == (SAMPLES / "number.png").read_bytes()
    assert [draw("--overwrite").returncode, draw().returncode] == [0, 0]

    edited, notes = Image.open(picture), PngImagePlugin.PngInfo()
    notes.add_text(*edited.text.popitem())  # As editors keep a picture's texts.
    edited.rotate(90).save(picture, pnginfo=notes)
    assert_one_line_error(draw(), 1, "--overwrite")


def test_a_template_is_replaced_only_when_asked(tmp_path):
    (tmp_path / "form.json").write_text("mine")
    command = ["template", EXAM / "blank.png", "--out", tmp_path / "form.json"]
    assert_one_line_error(run_cli(*command), 1, "--overwrite")
    assert run_cli(*command, "--overwrite").returncode == 0
    assert "regions" in (tmp_path / "form.json").read_text()
