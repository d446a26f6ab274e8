"""Write a sample of each stored format as this release writes it, into a new folder that is then never changed.

python -m tests.compatibility.freeze NAME
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import capsserve
from capsserve.reading.template import FORMAT_VERSION, parse_template
from tests.support import MNIST_SAMPLE, ROOT, run_cli, sample_digits

STORED = Path(__file__).with_name("stored")
MODIFIED_NS = 1_700_000_000 * 10**9  # Git keeps no times, and a progress file knows a picture by its size and time.

_RECIPE = """\
steps = 400
batch = 32
validate_every = 200

[architecture]
input_size = [1, 28, 28]
stem = [{ channels = 8, kernel = 5, stride = 3, batch_norm = true }]
primary = { types = 2, dimensions = 4, kernel = 4, stride = 2 }
pose_dimensions = 8
decoder = [4]

[optimiser]
rate = 0.01
warmup_steps = 20
"""
_STOPPED_AT_STEP = 390
_TEMPLATE = {
    "page_size": [200, 100],
    "regions": [
        {"name": "number", "box": [0, 0, 100, 100], "length": 1},
        {"name": "single", "box": [100, 0, 100, 100], "digits": 1},
        {"name": "pair", "box": [100, 0, 100, 100], "digits": 2},
        {"name": "any", "box": [0, 0, 100, 100], "digits": "auto"},
    ],
}


def probe():
    """The tensor whose scores are frozen with a bundle."""
    return (sample_digits()[0][:4, None] / 255).astype(np.float32)


def training_arguments(folder):
    return ["train", folder / "tiny.toml", "--out", folder / "run", "--data", MNIST_SAMPLE, "--threads", "1"]


def scoring_arguments(folder):
    return ["score", folder / "pictures", "--out", folder / "scores.jsonl", "--model", folder / "bundle"]


def _freeze(work, frozen):
    (work / "tiny.toml").write_text(_RECIPE)
    interrupted = [sys.executable, ROOT / "tests" / "training" / "signalled.py", "SIGTERM", str(_STOPPED_AT_STEP)]
    subprocess.run([*interrupted, *training_arguments(work)], check=False)
    (frozen / "run").mkdir(parents=True)
    for name in ("checkpoint.safetensors", "metrics.jsonl"):
        shutil.copy(work / "run" / name, frozen / "run")

    run_cli(*training_arguments(work), "--resume").check_returncode()
    (work / "bundle").mkdir()
    for name in ["model.json", *json.loads((work / "run" / "model.json").read_text())["files"]]:
        shutil.copy(work / "run" / name, work / "bundle")
    scores = capsserve.load(work / "bundle").infer(probe())["scores"]
    (work / "expected-scores.json").write_text(json.dumps(scores.astype(float).round(5).tolist()) + "\n")

    (work / "pictures").mkdir()
    for number, pixels in enumerate(sample_digits()[0][:2]):
        Image.fromarray(pixels).save(work / "pictures" / f"{number}.png")
    (work / "pictures" / "broken.png").write_text("not a picture\n")
    for picture in (work / "pictures").iterdir():
        os.utime(picture, ns=(MODIFIED_NS, MODIFIED_NS))
    assert run_cli(*scoring_arguments(work)).returncode == 3

    (work / "template.json").write_text(
        json.dumps({"format_version": FORMAT_VERSION} | parse_template(_TEMPLATE).to_json()) + "\n"
    )
    shutil.copytree(work, frozen, ignore=shutil.ignore_patterns("run"), dirs_exist_ok=True)


if __name__ == "__main__":
    if (STORED / sys.argv[1]).exists():
        sys.exit(f"{STORED / sys.argv[1]} is frozen: choose a new name")
    with tempfile.TemporaryDirectory() as folder:
        _freeze(Path(folder), STORED / sys.argv[1])
