"""Answers as the v2 protocol's output tensors. Only those that were asked for are made."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

from capsserve.bundle.manifest import Manifest
from capsserve.prediction import Prediction
from capsserve.reading.context import confidence_warnings
from capsserve.reading.decisions import MAX_DIGITS, NO_DIGIT
from capsserve.reading.options import ReadOptions
from capsserve.tensors import Floats, Integers

from ..inference.served import TensorAnswer

Tensor = NDArray[Any] | list[bytes]

OUTPUT_TYPES = {
    "digits": "INT32",
    "confidence": "FP32",
    "scores": "FP32",
    "poses": "FP32",
    "text": "BYTES",
    "details": "BYTES",
    "error": "BYTES",
    "warnings": "BYTES",
    "uncertainty": "FP32",
}
# Uncertainty costs as much as many inferences, and few models have it.
DEFAULT_OUTPUTS = [name for name in OUTPUT_TYPES if name != "uncertainty"]

_DETAILS = ("kind", "boxes", "digit_confidences", "numbers", "fields", "pages", "page", "tables")


def output_shapes(manifest: Manifest) -> dict[str, tuple[int, ...]]:
    """The outputs' shapes without the batch axis. An output that is not here has no other."""
    classes, dimensions = manifest.architecture.classes, manifest.architecture.pose_dimensions
    return {"digits": (-1,), "scores": (classes,), "poses": (classes, dimensions)}


def tabulate_decisions(
    manifest: Manifest, answer: TensorAnswer, options: ReadOptions, wanted: Sequence[str]
) -> dict[str, Tensor]:
    """The outputs for a tensor, which needs no `Prediction` for each image."""
    outputs, decisions = answer.outputs, answer.decisions

    def text(digits: list[int]) -> bytes:
        return "".join(manifest.labels[digit] for digit in digits if digit != NO_DIGIT).encode()

    makers: dict[str, Callable[[], Tensor]] = {
        "digits": lambda: decisions.digits,
        "confidence": lambda: decisions.confidence,
        "scores": lambda: outputs["scores"],
        "poses": lambda: outputs["poses"],
        "text": lambda: [text(digits) for digits in decisions.digits.tolist()],
        "details": lambda: [b""] * len(decisions.digits),
        "error": lambda: [b""] * len(decisions.digits),
        "warnings": lambda: [_as_json(confidence_warnings(each, options)) for each in decisions.confidence.tolist()],
        "uncertainty": lambda: answer.uncertainty,
    }
    return {name: makers[name]() for name in wanted}


def tabulate_predictions(
    manifest: Manifest, predictions: Sequence[Prediction], wanted: Sequence[str]
) -> dict[str, Tensor]:
    shapes = output_shapes(manifest)
    makers: dict[str, Callable[[], Tensor]] = {
        "digits": lambda: _padded([each.digits for each in predictions]),
        "confidence": lambda: _stacked([each.confidence for each in predictions], ()),
        "scores": lambda: _stacked([each.scores for each in predictions], shapes["scores"]),
        "poses": lambda: _stacked([each.poses for each in predictions], shapes["poses"]),
        "text": lambda: [(each.text or "").encode() for each in predictions],
        "details": lambda: [_details(each) for each in predictions],
        "error": lambda: [_as_json(each.error) for each in predictions],
        "warnings": lambda: [_as_json(each.warnings) for each in predictions],
        "uncertainty": lambda: _stacked([each.uncertainty for each in predictions], ()),
    }
    return {name: makers[name]() for name in wanted}


def _padded(answers: list[list[int]]) -> Integers:
    """Pad the rows of digits to the longest, so that none is lost."""
    table = np.full((len(answers), max([MAX_DIGITS, *map(len, answers)])), NO_DIGIT, np.int32)
    for row, digits in zip(table, answers, strict=True):
        row[: len(digits)] = digits
    return table


def _stacked(values: Sequence[ArrayLike | None], shape: tuple[int, ...]) -> Floats:
    """Stack the values, with zeros where a `Prediction` has None: JSON tensors cannot hold NaN."""
    table = np.zeros((len(values), *shape), np.float32)
    for row, value in enumerate(values):
        if value is not None:
            table[row] = value
    return table


def _details(prediction: Prediction) -> bytes:
    if prediction.error:
        return _as_json(prediction.page and {"page": prediction.page})
    document = _without_poses(prediction).to_dict()
    return _as_json({name: document[name] for name in _DETAILS if name in document})


def _without_poses(prediction: Prediction) -> Prediction:
    numbers, pages = (parts and [*map(_without_poses, parts)] for parts in (prediction.numbers, prediction.pages))
    return replace(prediction, poses=None, numbers=numbers, pages=pages)


def _as_json(value: object) -> bytes:
    return orjson.dumps(value) if value else b""
