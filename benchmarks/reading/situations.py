"""Situations that trip form readers up, composed from MNIST's test digits, and the collected answer sheets.

python -m benchmarks.reading.situations DATA [--count N]    (DATA holds mnist/ and check-boxes/)
"""

import argparse

import cv2
import numpy as np

import capsserve
from benchmarks.reading.data import data_folder
from capsserve.cli.terminal import table
from capsserve.evaluation.datasets import read_idx_set
from tests.harness.answer_sheets import read_answer_sheets
from tests.harness.composing import mnist_glyphs
from tests.harness.situations import CUT_OUT, ON_THE_SLIP, outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("mnist", "check-boxes"))
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--model", default="digits")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model, glyphs = (
        capsserve.load(arguments.model, device="cpu", threads=1),
        mnist_glyphs(*read_idx_set(arguments.data, "test")),
    )
    rows = []
    for situation in (*ON_THE_SLIP, *CUT_OUT):
        right, sure = np.transpose([each[:2] for each in outcomes(model, situation, glyphs, arguments.count)])
        rows.append(
            [situation.__name__.replace("_", " "), *(f"{each.mean():.0%}" for each in (right, sure, sure & ~right))]
        )
    print(table(["situation", "right", "at 0.9 or more", "wrong at 0.9 or more"], rows))
    right, sure = read_answer_sheets(model, arguments.data)
    print(
        f"\nof {len(right):,} check boxes, {right.sum():,} are right, "
        f"{sure.sum():,} at 0.9 or more, {(sure & ~right).sum()} of them wrong"
    )


if __name__ == "__main__":
    main()
