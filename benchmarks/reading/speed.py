"""The processor time of `predict` on real pictures, beside Pillow's decoding alone and beside another release.

python -m benchmarks.reading.speed DATA [--other PYTHON]    (DATA holds handwriting/ and numbers/)

PYTHON is that of an environment in which another release of capsserve is installed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from PIL import Image

from capsserve.cli.terminal import table

_KINDS = {
    "Canvas drawings": ("handwriting/canvas/*/*", "auto"),
    "Phone photos": ("handwriting/phone-photos/*/*", "auto"),
    "Cheque amounts": ("numbers/cheques/*.png", "auto"),
}
_TURN = 20  # Pictures. The readers take turns, so that a busy moment slows all alike.
# It keeps to the public interface, so that every release can run it.
_READER = """
import sys, time, capsserve, cv2
cv2.setNumThreads(1)
model = capsserve.load(device="cpu", threads=1)
for line in sys.stdin:
    digits, *paths = line.rstrip("\\n").split("\\t")
    model.predict(paths[0], digits)
    start = time.process_time()
    for path in paths:
        model.predict(path, digits)
    print(time.process_time() - start, flush=True)
"""


def _pillow_seconds(paths: list[Path]) -> float:
    start = time.process_time()
    for path in paths:
        with Image.open(path) as image:
            image.convert("RGB").resize((36, 36))
    return time.process_time() - start


def _reader_seconds(reader: subprocess.Popen[str], digits: str, paths: list[Path]) -> float:
    assert reader.stdin
    assert reader.stdout
    print(digits, *paths, sep="\t", file=reader.stdin, flush=True)
    return float(reader.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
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
        for kind, (pattern, digits) in _KINDS.items():
            paths = sorted(arguments.data.resolve().glob(pattern))
            turns = [
                [*(_reader_seconds(reader, digits, some) for reader in readers), _pillow_seconds(some)]
                for some in (paths[start : start + _TURN] for start in range(0, len(paths), _TURN))
            ]
            ours, *others = (1e3 * sum(seconds) / len(paths) for seconds in zip(*turns, strict=True))
            rows.append([kind, str(len(paths)), f"{ours:.2f}", *(f"{ms:.2f} ({ms / ours:.2f}x)" for ms in others)])
    print(table(["pictures", "count", "ms", *["other release"] * bool(arguments.other), "Pillow alone"], rows))


if __name__ == "__main__":
    main()
