"""What the default call finds on whole pages and on a drawing pad, and how its cost grows with a page.

python -m benchmarks.reading.pages DATA    (DATA holds notary/ and hands/)
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import cv2
import numpy as np

import capsserve
from benchmarks.reading.data import data_folder
from capsserve import Recognizer
from capsserve.cli.terminal import table
from capsserve.evaluation.mnist_sample import digit_sheet
from capsserve.images.planes import Array
from tests.harness.collected_pages import count_on_notary_pages
from tests.harness.hands import drawn_numbers

_DRAWINGS = 500


def notary(model: Recognizer, data: Path) -> str:
    counts = count_on_notary_pages(model, data)
    shares = {
        "numbers found": (counts.found, counts.numbers),
        "with the right digits": (counts.right, counts.numbers),
        "right, of those at 0.9 or more": (counts.sure_and_right, counts.sure),
        "lines of words that give a number": (counts.taken_for_numbers, counts.word_lines),
    }
    return table(
        ["notary pages", "of", "share"], [[name, str(of), f"{n / of:.1%}"] for name, (n, of) in shares.items()]
    )


def drawings(model: Recognizer, data: Path) -> str:
    rng, rows = np.random.default_rng(0), []
    sets = {
        "two digits, one a 1": ["".join(rng.permutation(["1", str(rng.integers(10))])) for _ in range(_DRAWINGS)],
        "decimals": [f"{rng.integers(20)}.{rng.integers(10)}" for _ in range(_DRAWINGS)],
    }
    for name, texts in sets.items():
        answers = model.predict(drawn_numbers(data, texts))
        right = np.equal([each.text or "" for each in answers], texts)
        sure = np.array([each.confidence for each in answers]) >= 0.9
        rows.append([name, *(f"{share:.1%}" for share in (right.mean(), sure.mean(), right[sure].mean()))])
    return table(["drawings", "right", "at 0.9 or more", "right among those"], rows)


def growth(model: Recognizer) -> str:
    rows = []
    for shape in ((20, 10), (80, 25), (130, 45)):
        page = _ruled_page(*shape)
        start = time.process_time()
        answer = model.predict(page)
        seconds = time.process_time() - start
        tracemalloc.start()
        model.predict(page)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        outcome = answer.error.code if answer.error else str(len(answer.numbers or ()))
        rows.append([str(shape[0] * shape[1]), outcome, f"{seconds:.2f}", f"{peak / 1e6:.0f}"])
    return table(["numbers on a page", "read", "seconds", "MB"], rows)


def _ruled_page(rows: int, columns: int) -> Array:
    """Three of MNIST's digits in each cell."""
    digits = digit_sheet()[np.random.default_rng(0).integers(256, size=(rows, columns, 3)), :, 4:24]
    cells = np.pad(digits.transpose(0, 3, 1, 2, 4).reshape(rows, 28, columns, 60), ((0, 0), (3, 3), (0, 0), (12, 12)))
    cells[:, 0] = cells[..., 0] = 200
    page: Array = 255 - np.pad(cells.reshape(34 * rows, -1), 30)
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("notary", "hands"))
    data = parser.parse_args().data
    cv2.setNumThreads(1)
    model = capsserve.load(device="cpu", threads=1)
    print(notary(model, data), drawings(model, data), growth(model), sep="\n\n")


if __name__ == "__main__":
    main()
