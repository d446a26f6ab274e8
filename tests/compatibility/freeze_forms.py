"""Write samples of what the work with forms stores, into a new folder that is then never changed.

python -m tests.compatibility.freeze_forms NAME

It uses only the command line and the public interface, so any release's Python can run it.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import capsserve
from tests.compatibility.freeze import MODIFIED_NS, STORED
from tests.support import EXAM, MNIST_SAMPLE, ROOT, run_cli

# Small enough to keep. It reads nothing well, and is only there to be opened.
_RECIPE = """\
steps = 20
batch = 4

[architecture]
kind = "line-capsules"
stem = [4, 8, 8]
features = 16
dilations = [1]
primary_types = 2
primary_dimensions = 4

[data]
kind = "writing"
collections = ["mnist"]
validation_images = 8
"""


def probe():
    """The tensor whose scores are frozen with the line reader."""
    return np.random.RandomState(0).rand(1, 1, 32, 192).astype(np.float32)


def scoring_arguments(folder):
    return ["score", folder / "scans", "--template", folder / "exam.json", "--out", folder / "scores.csv"]


def _freeze(work, frozen):
    shutil.copytree(EXAM, work / "exam")
    exam, template = work / "exam", json.loads((EXAM / "exam.json").read_text())
    template["regions"][0]["digits"] = "row"
    template["regions"].append({"name": "question_2", "box": [692, 1112, 256, 100]})
    (exam / "exam.json").write_text(json.dumps(template, indent=2) + "\n")
    os.utime(exam / "scans/three-pages.pdf", ns=(MODIFIED_NS, MODIFIED_NS))
    run_cli(*scoring_arguments(exam)).check_returncode()

    (work / "tiny.toml").write_text(_RECIPE)
    run_cli("train", work / "tiny.toml", "--data", MNIST_SAMPLE, "--out", work / "base").check_returncode()
    labels = ["--data", exam / "corrected.csv", "--template", "samples/exam/exam.json"]
    tuning = ["train", "fine-tune-numbers", "--from", work / "base", *labels, "--set", "steps=2", "--out", work / "run"]
    run_cli(*tuning, cwd=ROOT).check_returncode()
    (exam / "reader").mkdir()
    for name in ["model.json", *json.loads((work / "run/model.json").read_text())["files"]]:
        shutil.copy(work / "run" / name, exam / "reader")
    scores = capsserve.load(exam / "reader").infer(probe())["scores"][0, :4]
    (exam / "expected-scores.json").write_text(json.dumps(scores.astype(float).round(5).tolist()) + "\n")
    shutil.copytree(exam, frozen)


if __name__ == "__main__":
    if (STORED / sys.argv[1]).exists():
        sys.exit(f"{STORED / sys.argv[1]} is frozen: choose a new name")
    with tempfile.TemporaryDirectory() as folder:
        _freeze(Path(folder), STORED / sys.argv[1])
