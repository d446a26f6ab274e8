"""Fields read right on collected worksheets and on generated forms, and the processor time of a page.

python -m benchmarks.reading.forms DATA [--pages N]    (DATA holds forms/ and mnist/)
"""

import argparse
import json
import time
from typing import Any

import cv2
import numpy as np

import capsserve
from benchmarks.reading.data import data_folder
from capsserve import Recognizer
from capsserve.cli.terminal import table
from capsserve.evaluation.datasets import read_idx_set
from tests.harness.composing import mnist_glyphs
from tests.harness.filling import BLANK, VIEWS, empty_fields, fill, printed_fields, seen, template_of

_WORKSHEETS = {"a-filled.png": "a-blank.png", "b-filled.jpg": "b-blank.png"}


def measure(model: Recognizer, pages: list[bytes], template: dict[str, Any], truth: list[str]) -> list[str]:
    model.predict(pages[0], template=template)  # The reference's features are found once.
    start = time.process_time()
    predictions = model.predict(pages, template=template)
    seconds = (time.process_time() - start) / len(pages)
    names = [region["name"] for region in template["regions"]]
    fields = [page.fields[name] if page.fields else page for page in predictions for name in names]
    right = np.array([field.text == text for field, text in zip(fields, truth, strict=True)])
    sure = np.array([field.confidence or 0 for field in fields]) >= 0.9
    return [
        str(len(fields)),
        *(f"{np.mean(each):.1%}" for each in (right, sure, sure & ~right)),
        f"{1e3 * seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("mnist", "forms"))
    parser.add_argument("--model", default="digits")
    parser.add_argument("--pages", type=int, default=40)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model, folder, rows = capsserve.load(arguments.model, device="cpu", threads=1), arguments.data / "forms", []
    for page, blank in _WORKSHEETS.items():
        truth = [text for row in json.loads((folder / "values.json").read_text())[page] for text in row]
        answers = printed_fields(folder / blank)[1 : 2 * len(truth) : 2]  # Each follows its prompt.
        rows.append(
            [page, *measure(model, [(folder / page).read_bytes()], template_of(folder / blank, answers), truth)]
        )

    glyphs, fields = mnist_glyphs(*read_idx_set(arguments.data, "test")), empty_fields(BLANK)
    for view in VIEWS:
        pages, truth = [], []
        for seed in range(arguments.pages):
            darkness, texts = fill(fields, glyphs, rng := np.random.default_rng(seed))
            pages.append(seen(darkness, view, rng))
            truth += texts
        rows.append([f"generated, {view}", *measure(model, pages, template_of(BLANK, fields), truth)])
    print(table(["pages", "fields", "right", "at 0.9 or more", "wrong at 0.9 or more", "ms a page"], rows))


if __name__ == "__main__":
    main()
