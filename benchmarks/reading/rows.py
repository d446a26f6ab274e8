"""Whole numbers read right, on rows composed from single digits, and how the time grows with a row's length.

python -m benchmarks.reading.rows DATA [--model M]    (DATA holds mnist/ and handwriting/)
"""

import argparse
import time

import cv2
import numpy as np

import capsserve
from benchmarks.reading.data import data_folder
from capsserve import Recognizer
from capsserve.evaluation.datasets import read_idx_set
from tests.harness.composing import FRAMES, Glyph, compose, handwriting_glyphs, mnist_glyphs, numbers


def accuracy(model: Recognizer, sources: dict[str, list[Glyph]], count: int) -> None:
    print("| Layout |", " | ".join(sources), "|\n" + "|---" * (len(sources) + 1) + "|")
    hits: list[bool] = []
    confidence: list[float] = []
    for layout in ("apart", "slanted", *FRAMES, "touching"):
        cells = []
        for glyphs in sources.values():
            pictures, texts = numbers(glyphs, layout, count)
            predictions = model.predict(pictures, "row")
            hits += [each.text == text for each, text in zip(predictions, texts, strict=True)]
            confidence += [each.confidence or 0 for each in predictions]
            cells.append(f"{np.mean(hits[-count:]):.1%}")
        print(f"| {layout} |", " | ".join(cells), "|", flush=True)
    sure = np.array(confidence) >= 0.9
    print(f"\n{sure.mean():.1%} have confidence 0.9 or more, and {np.mean(hits, where=sure):.1%} of those are right")


def growth(model: Recognizer, glyphs: list[Glyph]) -> None:
    rng = np.random.default_rng(0)
    for length in (8, 16, 32, 64):
        pictures = [compose(glyphs[start : start + length], "apart", rng) for start in range(0, 640, length)]
        start = time.process_time()
        model.predict(pictures, "row")
        print(f"{length} digits: {(time.process_time() - start) / 640 * 1e3:.1f} ms of processor time for each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("mnist", "handwriting"))
    parser.add_argument("--model", default="digits")
    parser.add_argument("--rows", type=int, default=500)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model = capsserve.load(arguments.model, threads=1)
    mnist = mnist_glyphs(*read_idx_set(arguments.data, "test"))
    accuracy(
        model, {"MNIST test": mnist, "Handwriting": handwriting_glyphs(arguments.data / "handwriting")}, arguments.rows
    )
    growth(model, mnist)


if __name__ == "__main__":
    main()
