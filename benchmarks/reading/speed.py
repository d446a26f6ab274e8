"""The processor time of `predict` on real pictures, beside Pillow's decoding alone and beside another release.

python -m benchmarks.reading.speed DATA [--other PYTHON]    (DATA holds handwriting/ and numbers/)

PYTHON is that of an environment in which another release of capsserve is installed.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from PIL import Image

from benchmarks.reading.data import data_folder
from capsserve.cli.terminal import table

_EXAM = Path(__file__).parents[2] / "samples/exam"
_TURN = 20  # Pictures. The readers take turns, so that a busy moment slows all alike.
# It keeps to the public interface, so that every release can run it. A PDF is drawn in a child, whose time counts.
_READER = """
import json, sys, time, capsserve, cv2, psutil
cv2.setNumThreads(1)
model = capsserve.load(device="cpu", threads=1)
def spent():
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
for paths, options in map(json.loads, sys.stdin):
    model.predict(paths[0], **options)
    start = spent()
    for path in paths:
        model.predict(path, **options)
    print(spent() - start, flush=True)
"""


def _kinds(data: Path) -> dict[str, tuple[list[Path], dict[str, str]]]:
    form = {"template": str(_EXAM / "exam.json"), "pages": "all"}
    return {
        "Canvas drawings": (sorted(data.glob("handwriting/canvas/*/*")), {}),
        "Phone photos": (sorted(data.glob("handwriting/phone-photos/*/*")), {}),
        "Cheque amounts, digits=number": (sorted(data.glob("numbers/cheques/*.png")), {"digits": "number"}),
        "The sample PDF of three pages, aligned": ([_EXAM / "scans/three-pages.pdf"] * 10, form),
    }


def _pillow_seconds(paths: list[Path]) -> float:
    start = time.process_time()
    for path in paths:
        if path.suffix == ".pdf":
            return math.nan
        with Image.open(path) as image:
            image.convert("RGB").resize((36, 36))
    return time.process_time() - start


def _reader_seconds(reader: subprocess.Popen[str], options: dict[str, str], paths: list[Path]) -> float:
    assert reader.stdin
    assert reader.stdout
    print(json.dumps([list(map(str, paths)), options]), file=reader.stdin, flush=True)
    return float(reader.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("handwriting", "numbers"))
    parser.add_argument("--other", metavar="PYTHON")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as elsewhere, ExitStack() as running:
        readers = [
            running.enter_context(
                subprocess.Popen(
                    [python, "-c", _READER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=elsewhere
                )
            )
            for python in filter(None, [sys.executable, arguments.other])
        ]
        for kind, (paths, options) in _kinds(arguments.data.resolve()).items():
            turns = [
                [*(_reader_seconds(reader, options, some) for reader in readers), _pillow_seconds(some)]
                for some in (paths[start : start + _TURN] for start in range(0, len(paths), _TURN))
            ]
            ours, *others = (1e3 * sum(seconds) / len(paths) for seconds in zip(*turns, strict=True))
            ratios = ("" if math.isnan(ms) else f"{ms:.2f} ({ms / ours:.2f}x)" for ms in others)
            rows.append([kind, str(len(paths)), f"{ours:.2f}", *ratios])
    print(table(["pictures", "count", "ms", *["other release"] * bool(arguments.other), "Pillow alone"], rows))


if __name__ == "__main__":
    main()
