"""Accuracy on pictures, how honest the confidence is, and the cost of preparing them.

python -m benchmarks.reading.pictures DATA [--model M]    (DATA holds mnist/, usps/, hands/ and handwriting/)
"""

import argparse
import io
import string
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import capsserve
from benchmarks.reading.data import data_folder
from capsserve import Prediction, Recognizer
from capsserve.evaluation.datasets import read_idx_set
from capsserve.evaluation.pairs import make_pairs
from capsserve.images.planes import Array
from capsserve.images.settings import Preparation
from capsserve.images.symbol_inputs import symbol_input
from capsserve.model import find_writing
from tests.harness.camera import EMPTY_KINDS, empty_page, enlarged, photograph
from tests.harness.hands import unseen_letters, unseen_writers

_FASHION = Path("/usr/share/datasets/fashion-mnist")
_LOOKALIKES = "BDGIJOQSTZabgijloqsyz"
_CUTS = (0, 0.5, 0.9, 0.97)

Answers = dict[str, tuple[list[Prediction], Array]]  # By the set's name: what was answered under `auto`, and the truth.


def report(name: str, hits: Sequence[bool] | Array) -> None:
    print(f"| {name} | {len(hits):,} | {np.mean(hits):.2%} |", flush=True)


def right(predictions: list[Prediction], truth: Array) -> Array:
    return np.array([sorted(each.digits) == sorted(row) for each, row in zip(predictions, truth.tolist(), strict=True)])


def accuracy(model: Recognizer, data: Path, pairs: int) -> Answers:
    files, rng = sorted((data / "handwriting").glob("*/*/*")), np.random.default_rng(0)
    images, labels = read_idx_set(data, "test")
    added, inked = make_pairs(images, labels, pairs), make_pairs(images, labels, pairs // 5, as_ink=True)
    twins, inked_twins = (make_pairs(images, labels, pairs // 10, as_ink, alike=True) for as_ink in (False, True))
    with np.load(data / "usps/test.npz") as usps:
        sets: dict[str, tuple[Any, Array]] = {
            "Handwriting": (files, np.array([int(file.parent.name) for file in files])),
            "Unseen Swiss writers": unseen_writers(data, "swiss"),
            "Unseen pen writers": unseen_writers(data, "pendigits"),
            "USPS": (usps["images"], usps["labels"]),
            "MNIST": (images, labels),
            "MultiMNIST": (added.images, added.labels),
            "Pairs as pictures": ([enlarged(image, rng) for image in inked.images], inked.labels),
            "Two of one class": (twins.images, twins.labels),
            "Those as pictures": ([enlarged(image, rng) for image in inked_twins.images], inked_twins.labels),
        }
    print("| Set | Pictures | Right |\n|---|---|---|")
    answers: Answers = {}
    for name, (pictures, classes) in sets.items():
        predictions, truth = answers[name] = model.predict(pictures), classes.reshape(len(classes), -1)
        report(name, right(predictions, truth))
        told = model.predict(pictures, 1 if truth.shape[1] == 1 else 2)
        report(f"{name}, `digits={truth.shape[1]}`", right(told, truth))
    for kind in EMPTY_KINDS:
        report(f"Empty: {kind}", [not each.digits for each in model.predict(empty_page(kind, rng) for _ in range(100))])
    return answers


def coverage(answers: Answers) -> None:
    print("\nThe share of pictures kept, and of those the share right:\n")
    print("| Set | Mean confidence |", " | ".join(f"At least {cut}" if cut else "All" for cut in _CUTS), "|")
    print("|---" * (len(_CUTS) + 2) + "|")
    for name, (predictions, truth) in answers.items():
        hits, confidence = right(predictions, truth), np.array([each.confidence for each in predictions])
        cells = (f"{np.mean(confidence >= cut):.1%}, {hits[confidence >= cut].mean():.2%}" for cut in _CUTS)
        print(f"| {name} | {confidence.mean():.3f} |", " | ".join(cells), "|")


def other_things(model: Recognizer, data: Path) -> None:
    rng = np.random.default_rng(0)
    sets: dict[str, Any] = {
        "Handwritten letters unlike digits": unseen_letters(data),
        "Printed letters that resemble digits": [_letter(each, rng) for each in _LOOKALIKES * 8],
        "Other printed letters": [_letter(each, rng) for each in string.ascii_letters * 8 if each not in _LOOKALIKES],
    }
    if _FASHION.is_dir():
        sets["Fashion-MNIST test"] = read_idx_set(_FASHION, "test")[0][:2000]
    print("\n| Not digits | Pictures | Taken for digits | With confidence 0.9 or more |\n|---|---|---|---|")
    for name, pictures in sets.items():
        confidence = np.array([each.confidence if each.digits else -1 for each in model.predict(pictures)])
        print(f"| {name} | {len(pictures):,} | {np.mean(confidence >= 0):.1%} | {np.mean(confidence >= 0.9):.1%} |")


def _letter(letter: str, rng: np.random.Generator) -> bytes:
    """In Pillow's built-in font, which the model never trained on."""
    page = Image.new("L", (160, 160))
    font = ImageFont.load_default(rng.uniform(60, 100))
    ImageDraw.Draw(page).text((80, 80), letter, 220, font, "mm", stroke_width=int(rng.integers(2)))
    return photograph(np.asarray(page.rotate(rng.normal(0, 8), Image.Resampling.BICUBIC)) / 255, rng)


def speed(data: Path) -> None:
    images, _ = read_idx_set(data, "test")
    darkness = np.pad(cv2.resize(images[0] / 300, (1400, 1400)), ((800, 800), (1300, 1300)))
    photo = photograph(darkness, np.random.default_rng(0))
    size, preparation = (1, 36, 36), Preparation("crop")
    ours = _seconds(lambda: symbol_input(photo, size, preparation, find_writing))
    pillow = _seconds(lambda: Image.open(io.BytesIO(photo)).convert("RGB").resize((36, 36)))
    padded = _seconds(lambda: [symbol_input(image, size, preparation, find_writing) for image in images[:1000]]) / 1000
    print(f"\nA 12-megapixel JPEG of {len(photo) / 1e6:.1f} MB: prepared in {ours * 1e3:.0f} ms", end=", ")
    print(f"{pillow / ours:.1f}x as fast as Pillow decodes and resizes it")
    print(f"MNIST-style input: prepared in {padded * 1e3:.3f} ms")


def _seconds(work: Callable[[], object]) -> float:
    """The least processor time of several tries."""
    times = []
    for _ in range(7):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=data_folder("mnist", "usps", "hands", "handwriting"))
    parser.add_argument("--model", default="digits")
    parser.add_argument("--pairs", type=int, default=10_000)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model = capsserve.load(arguments.model, threads=1)
    coverage(accuracy(model, arguments.data, arguments.pairs))
    other_things(model, arguments.data)
    speed(arguments.data)


if __name__ == "__main__":
    main()
