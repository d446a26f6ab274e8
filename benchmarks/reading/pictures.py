"""Accuracy on pictures, how honest the confidence is, and the cost of preparing them.

python -m benchmarks.reading.pictures DATA [--model M]    (DATA holds mnist/, usps/ and handwriting/)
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
from capsserve import Prediction, Recognizer
from capsserve.evaluation.datasets import read_idx_set
from capsserve.evaluation.pairs import make_pairs
from capsserve.images.planes import Array
from capsserve.images.prepare import prepare
from capsserve.images.settings import Preparation
from tests.harness.camera import EMPTY_KINDS, empty_page, enlarged, photograph

_FASHION = Path("/usr/share/datasets/fashion-mnist")
_LOOKALIKES = "BDGIJOQSTZabgijloqsyz"
_CUTS = (0, 0.5, 0.9, 0.97)

Answers = dict[str, tuple[list[Prediction], Array]]  # By the set's name: what was answered under `auto`, and the truth.


def report(name: str, hits: Sequence[bool] | Array, target: str = "") -> None:
    print(f"| {name} | {len(hits):,} | {np.mean(hits):.2%} | {target} |", flush=True)


def right(predictions: list[Prediction], truth: Array) -> Array:
    return np.array([sorted(each.digits) == sorted(row) for each, row in zip(predictions, truth.tolist(), strict=True)])


def accuracy(model: Recognizer, data: Path, pairs: int) -> Answers:
    print("| Set | Pictures | Right | Target |\n|---|---|---|---|")
    files = sorted((data / "handwriting").glob("*/*/*"))
    answers: Answers = {"Handwriting": (model.predict(files), np.array([[int(file.parent.name)] for file in files]))}
    hits, kinds = right(*answers["Handwriting"]), np.array([file.parts[-3] for file in files])
    report("Handwriting files", hits, "98%")
    for kind in np.unique(kinds):
        report(f"of those, {kind}", hits[kinds == kind], "98.5%" if kind == "phone-photos" else "")

    with np.load(data / "usps/test.npz") as usps:
        answers["USPS"] = model.predict(usps["images"]), usps["labels"][:, None]
    report("USPS test", right(*answers["USPS"]), "98%")

    images, labels = read_idx_set(data, "test")
    added, inked = make_pairs(images, labels, pairs), make_pairs(images, labels, pairs // 5, as_ink=True)
    rng = np.random.default_rng(0)
    sets: list[tuple[str, Any, Array, str]] = [
        ("MNIST", images, labels[:, None], "99.67%"),
        ("MultiMNIST", added.images, added.labels, "96%"),
        ("Pairs as pictures", [enlarged(image, rng) for image in inked.images], inked.labels, "90%"),
    ]
    for name, pictures, truth, target in sets:
        answers[name] = model.predict(pictures), truth
        count = truth.shape[1]
        # With the count given, the answer is the best scores.
        given = np.sort(np.argsort([each.scores for each in answers[name][0]], axis=1)[:, -count:])  # type: ignore[arg-type]
        report(f"{name}, `digits={count}`", (given == np.sort(truth)).all(axis=1), target)
    for name, (predictions, truth) in answers.items():
        target = "" if name in ("USPS", "Pairs as pictures") else "99%"
        report(f"One digit or two: {name}", [len(each.digits) == truth.shape[1] for each in predictions], target)
    for kind in EMPTY_KINDS:
        report(
            f"Empty: {kind}", [not p.digits for p in model.predict(empty_page(kind, rng) for _ in range(50))], "100%"
        )
    return answers


def coverage(answers: Answers) -> None:
    print("\nThe share of pictures kept, and of those the share right:\n")
    print("| Set | Mean confidence |", " | ".join(f"At least {cut}" if cut else "All" for cut in _CUTS), "|")
    print("|---" * (len(_CUTS) + 2) + "|")
    for name, (predictions, truth) in answers.items():
        hits, confidence = right(predictions, truth), np.array([each.confidence for each in predictions])
        cells = (f"{np.mean(confidence >= cut):.1%}, {hits[confidence >= cut].mean():.2%}" for cut in _CUTS)
        print(f"| {name} | {confidence.mean():.3f} |", " | ".join(cells), "|")


def other_things(model: Recognizer) -> None:
    rng = np.random.default_rng(0)
    sets: dict[str, Any] = {
        "Letters that resemble digits": [_letter(each, rng) for each in _LOOKALIKES * 8],
        "Other letters": [_letter(each, rng) for each in string.ascii_letters * 8 if each not in _LOOKALIKES],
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
    size, preparation = (1, 36, 36), Preparation()
    ours = _seconds(lambda: prepare(photo, size, preparation))
    pillow = _seconds(lambda: Image.open(io.BytesIO(photo)).convert("RGB").resize((36, 36)))
    padded = _seconds(lambda: [prepare(image, size, preparation) for image in images[:1000]]) / 1000
    print(f"\nA 12-megapixel JPEG of {len(photo) / 1e6:.1f} MB: prepared in {ours * 1e3:.0f} ms", end=", ")
    print(f"{pillow / ours:.1f}x as fast as Pillow decodes and resizes it (target: 3x)")
    print(f"MNIST-style input: prepared in {padded * 1e3:.3f} ms (target: 0.15 ms)")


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
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="digits")
    parser.add_argument("--pairs", type=int, default=20_000)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model = capsserve.load(arguments.model, threads=1)
    coverage(accuracy(model, arguments.data, arguments.pairs))
    other_things(model)
    speed(arguments.data)


if __name__ == "__main__":
    main()
