"""Tables read with no option: collected pages beside PP-OCRv6, composed ones of each kind, and sums on a form.

python -m benchmarks.reading.tables DATA [--peer PYTHON] [--count N]    (DATA holds tables/ and mnist/)

PYTHON is that of an environment with `pip install rapidocr onnxruntime`.
"""

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

import capsserve
from benchmarks.reading.data import data_folder
from benchmarks.reading.peer import Peer, started_peer
from capsserve import Recognizer
from capsserve.cli.terminal import table
from capsserve.evaluation.datasets import read_idx_set
from capsserve.evaluation.tables import CellReading, TableResult, compare_cells, pages_with_tables, read_cells
from tests.harness.collected_pages import TABLES, digits_of
from tests.harness.composing import Glyph, mnist_glyphs
from tests.harness.tables import RULINGS, VIEWS, numbers, seen, sums_on_slips, written_table


def collected(model: Recognizer, folder: Path, peer: Peer | None) -> str:
    """The peer gives no grid, so a number counts for it if its digits stand anywhere on the page."""
    rows = []
    for name in TABLES:
        readings, ours, theirs, found = list[CellReading](), 0.0, 0.0, 0
        pages = [page for page in pages_with_tables(folder) if page.name.startswith(name)]
        model.predict(pages[0])
        for page in pages:
            start = time.process_time()
            tables = model.predict(page).tables or []
            ours += time.process_time() - start
            readings += (own := compare_cells(page.name, read_cells(page.with_suffix(".csv")), tables))
            if peer:
                texts, seconds = peer(page)
                truth = Counter(digits_of(each.truth) for each in own if each.is_number)
                lines = " ".join(map(digits_of, texts))  # It may join a row's cells into one line.
                found, theirs = (
                    found + sum(min(times, lines.count(each)) for each, times in truth.items()),
                    theirs + seconds,
                )
        shares = TableResult(readings, []).shares()
        row = [
            name,
            *("{} of {}".format(*shares[key]) for key in ("numbers_right", "empty_and_sure", "wrong_and_sure")),
        ]
        beside = [f"{found / shares['numbers_right'][1]:.1%}", f"{theirs / len(pages):.2f}", f"{theirs / ours:.1f}x"]
        rows.append([*row, f"{ours / len(pages):.2f}", *beside * bool(peer)])
    header = ["tables", "numbers right and in place", "empty and sure", "wrong and sure", "seconds a page"]
    return table(header + ["PP-OCRv6, anywhere", "its seconds", "speed ratio"] * bool(peer), rows)


def composed(model: Recognizer, glyphs: Sequence[Glyph], count: int) -> str:
    def share(ruling: str, view: str) -> str:
        readings = []
        for rng in map(np.random.default_rng, range(count)):
            texts = numbers(rng, int(rng.integers(5, 12)), int(rng.integers(3, 6)))
            answer = model.predict(seen(written_table(texts, ruling, glyphs, rng), view, rng))
            readings += compare_cells("", texts, answer.tables or [])
        return f"{np.mean([each.right for each in readings]):.1%}"

    return table(["cells right", *VIEWS], [[ruling, *(share(ruling, view) for view in VIEWS)] for ruling in RULINGS])


def sums(model: Recognizer, glyphs: Sequence[Glyph], count: int) -> str:
    cases = {"right, with no check": (False, False), "right": (False, True), "wrong on the paper": (True, True)}
    shares = {name: np.mean(list(sums_on_slips(model, glyphs, count, *case)), axis=0) for name, case in cases.items()}
    rows = [[name, *(f"{share:.1%}" for share in own)] for name, own in shares.items()]
    return table(["totals", "pages wholly right", "sum_mismatch"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("tables", "mnist"))
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument(
        "--count", type=int, default=5, help="composed tables of each kind; there are 40 times as many sums"
    )
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model, glyphs = capsserve.load(device="cpu", threads=1), mnist_glyphs(*read_idx_set(arguments.data, "test"))
    with started_peer(arguments.peer, detect=True) as peer:
        print(collected(model, arguments.data / "tables", peer), end="\n\n", flush=True)
    print(composed(model, glyphs, arguments.count), sums(model, glyphs, 40 * arguments.count), sep="\n\n")


if __name__ == "__main__":
    main()
