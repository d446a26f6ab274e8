"""Collected handwritten numbers, read by capsserve and by PP-OCRv6: accuracy, confidence and processor time.

python -m benchmarks.reading.collected FOLDER... [--peer PYTHON] [--detect NAME]...

Each folder has a labels.csv. PYTHON is that of an environment with `pip install rapidocr onnxruntime`.
"""

import argparse
import statistics
import time
from pathlib import Path

import cv2

import capsserve
from benchmarks.reading.data import data_folder
from benchmarks.reading.peer import started_peer
from capsserve import Prediction, Recognizer
from capsserve.cli.terminal import table
from capsserve.evaluation.label_files import read_labels
from capsserve.evaluation.numbers import compare

_HEADER = ["set", "pictures", "right", "at 0.9 or more", "right among those", "ms", "right with digits=number"]
_PEER_HEADER = ["PP-OCRv6 right", "PP-OCRv6 ms", "speed ratio"]


def measure(model: Recognizer, folder: Path, peer_python: str | None, detect: bool) -> list[str]:
    """The two take turns on each picture, so that a busy machine slows both alike."""
    pictures = read_labels(folder / "labels.csv")
    predictions, seconds, replies = [], [], []
    with started_peer(peer_python, detect) as peer:
        for picture in [pictures[0], *pictures]:  # The first is a warm-up.
            start = time.process_time()
            predictions.append(model.predict(picture.path))
            seconds.append(time.process_time() - start)
            if peer:
                replies.append(peer(picture.path))

    ours, mean = compare(folder.name, pictures, predictions[1:]), statistics.mean(seconds[1:])
    sure = ours.coverage(0.9)
    row = [
        folder.name,
        str(len(pictures)),
        *(f"{share:.1%}" for share in (1 - ours.error, sure.share, sure.accuracy or 0)),
    ]
    told = compare(folder.name, pictures, model.predict([each.path for each in pictures], "number"))
    row += [f"{1e3 * mean:.1f}", f"{1 - told.error:.1%}"]
    if not replies:
        return row
    # The peer is right if any of the lines that it found is.
    lines = [[*texts, ""] for texts, _ in replies[1:]]
    attempts = [
        compare(folder.name, pictures, [Prediction(text=texts[min(place, len(texts) - 1)]) for texts in lines]).readings
        for place in range(max(map(len, lines)))
    ]
    right = statistics.mean(any(each.right for each in readings) for readings in zip(*attempts, strict=True))
    peer_mean = statistics.mean(seconds for _, seconds in replies[1:])
    return [*row, f"{right:.1%}", f"{1e3 * peer_mean:.1f}", f"{peer_mean / mean:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=data_folder("labels.csv"), nargs="+")
    parser.add_argument("--model", default="digits")
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--detect", action="append", default=[], help="a folder in which the peer must find the lines")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model = capsserve.load(arguments.model, device="cpu", threads=1)
    rows = [measure(model, folder, arguments.peer, folder.name in arguments.detect) for folder in arguments.folders]
    print(table(_HEADER + _PEER_HEADER * bool(arguments.peer), rows))


if __name__ == "__main__":
    main()
