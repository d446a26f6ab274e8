"""Show results to a person: tables for the terminal and a sheet of the mistakes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from capsserve.cli.terminal import printable, table
from capsserve.drawing.page import INK, MUTED, Page, tile

from .datasets import as_floats
from .measures import confusion_matrix
from .results import Result

_LARGEST_MATRIX = 20
_COLUMNS, _ROWS, _TILE, _GAP = 12, 10, 72, 12


def error_table(results: Sequence[Result]) -> str:
    rows = [
        [
            result.trial.title,
            f"{len(result.answers):,}",
            with_interval(result, result.measurement.error),
            with_interval(result, result.measurement.per_digit_error),
            f"{result.auto_error:.2%}",
        ]
        for result in results
    ]
    return table(["test set", "images", "error (95% interval)", "per digit", "with digits=auto"], rows)


def with_interval(result: Result, rate: float | None) -> str:
    return "" if rate is None else rate_and_interval(rate, result.interval(rate))


def rate_and_interval(rate: float, interval: tuple[float, float]) -> str:
    return f"{rate:.2%} ({100 * interval[0]:.2f} to {100 * interval[1]:.2f})"


def confusion_table(result: Result) -> str:
    """The whole matrix or, with too many classes for a terminal, its largest mistakes."""
    labels, title = result.labels, printable(result.trial.title)
    matrix = confusion_matrix(result.answers, result.trial.truth, len(labels))
    if len(labels) <= _LARGEST_MATRIX:
        rows = [[label, *map(str, counts)] for label, counts in zip(labels, matrix.tolist(), strict=True)]
        return f"{title}: true classes down, answers across\n\n{table(['', *labels], rows)}"
    np.fill_diagonal(matrix, 0)
    cells = sorted(np.argwhere(matrix).tolist(), key=lambda cell: -matrix[tuple(cell)])[:_LARGEST_MATRIX]
    rows = [[labels[true], labels[answer], str(matrix[true, answer])] for true, answer in cells]
    return f"{title}: the commonest mistakes\n\n{table(['true', 'answer', 'count'], rows)}"


def mistake_sheet(results: Sequence[Result]) -> Image.Image:
    page = Page(_COLUMNS * (_TILE + _GAP) + _GAP)
    top = _GAP
    for result in results:
        trial, mistakes = result.trial, result.mistakes
        shown = mistakes[: _COLUMNS * _ROWS]
        heading = f"{trial.title}: {len(mistakes):,} of {len(trial.images):,} wrong"
        page.write((_GAP, top), heading + ("; the most confident first" if shown else ""), size=18)
        top += 32
        for start in range(0, len(shown), _COLUMNS):
            for column, index in enumerate(shown[start : start + _COLUMNS]):
                left = _GAP + column * (_TILE + _GAP)
                page.paste((left, top), tile(as_floats(trial.images[index]), _TILE))
                captions = ("is", trial.truth[index], MUTED), ("read", result.answers[index], INK)
                for line, (verb, digits, colour) in enumerate(captions):
                    text = " ".join([verb, *(result.labels[digit] for digit in sorted(digits))])
                    page.write((left, top + _TILE + 2 + 15 * line), text, 12, colour, width=_TILE + _GAP // 2)
            top += _TILE + 32 + _GAP
    return page.finish()
