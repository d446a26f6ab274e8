"""The readings that a field may have, and how what is known beside its ink weighs them."""

from collections.abc import Sequence
from dataclasses import replace

from ..images.notices import DOUBTFUL, Notice
from ..prediction import Prediction

# The answer, and then its alternatives. What their confidences leave of 1 is for readings that nobody came upon.
Choices = list[Prediction]


def chances_of(choices: Choices) -> list[float]:
    return [each.confidence or 0.0 for each in choices]


def with_chances(choices: Choices, chances: Sequence[float], first: int | None = None) -> Choices:
    """The likeliest comes first, unless `first` names another."""
    if choices[0].error:
        return choices
    order = sorted(range(len(choices)), key=lambda index: (index != first, -chances[index]))
    return [changed(choices[index], confidence=round(min(1.0, chances[index]), 6)) for index in order]


def changed(answer: Prediction, **fields: object) -> Prediction:
    """A table does this thousands of times, and `replace` takes ten times as long."""
    other = object.__new__(Prediction)
    vars(other).update(vars(answer), **fields)
    return other


def reweighed(choices: Choices, weights: Sequence[float], of_others: float) -> Choices:
    chances = chances_of(choices)
    weighed = [chance * weight for chance, weight in zip(chances, weights, strict=True)]
    total = sum(weighed) + max(0.0, 1 - sum(chances)) * of_others
    return with_chances(choices, [each / max(total, 1e-12) for each in weighed])


def doubted(answer: Prediction, *notices: Notice, most: float = DOUBTFUL) -> Prediction:
    if answer.confidence is None or not notices:
        return answer
    return replace(answer, confidence=min(answer.confidence, most), warnings=[*answer.warnings, *notices])
