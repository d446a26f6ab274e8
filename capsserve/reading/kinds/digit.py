"""Read pictures that hold no digit, one, or two that overlap."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from capsserve.images.found import Found
from capsserve.images.notices import DOUBTFUL, NO_DIGIT_IN_WRITING, SEVERAL_DIGITS, Notice, not_a_digit
from capsserve.images.planes import Array, bounds
from capsserve.images.prepare import Prepared
from capsserve.images.search import CLEARLY_WRITING
from capsserve.prediction import Prediction, rounded

from .alphabet import ALPHABET, DIGITS, OTHER, SIGNS
from .context import Context, confidence_warnings
from .decisions import NO_DIGIT, decide
from .steps import Request, Steps, together
from .transcript import transcribe

_NO_INK = Notice("no_ink", "the picture looks empty, so the digits that were asked for are a guess")
_SIDE_BY_SIDE = 0.5  # Characters whose centres are this many digit heights apart are no overlapping pair.
_APART = 0.25  # Of its height: a gap that no single digit has.
_SURE_COUNT = 0.5  # A line reader that is less sure of the number of characters is not heeded.


def read_digits(pictures: Sequence[Prepared], context: Context) -> Steps[list[Prediction]]:
    manifest, options = context.manifest, context.options
    outputs = yield Request("symbols", np.concatenate([picture.inputs for picture in pictures]))
    blank = [picture.blank for picture in pictures]
    decisions = decide(outputs["scores"], options.digits, manifest.digit_counts, manifest.calibration, blank)
    answers = [[digit for digit in chosen if digit != NO_DIGIT] for chosen in decisions.digits.tolist()]

    checks = {
        index: _what_else(picture.crowded, len(answers[index]), context)
        for index, picture in enumerate(pictures)
        if picture.crowded and 1 in manifest.digit_counts
    }
    overlooked = dict(zip(checks, (yield from together(list(checks.values()))), strict=True))

    predictions = []
    found = answers, rounded(decisions.confidence), rounded(outputs["scores"]), outputs["poses"]
    for index, (picture, chosen, chance, scores, poses) in enumerate(zip(pictures, *found, strict=True)):
        digits, confidence, warnings = _weighed(picture, chosen, chance, overlooked.get(index), context)
        predictions.append(
            Prediction(
                source=picture.source,
                digits=digits,
                labels=[manifest.labels[digit] for digit in digits],
                boxes=[list(picture.box) for _ in digits],
                confidence=confidence,
                scores=scores,
                warnings=[*picture.warnings, *warnings, *confidence_warnings(confidence, options)],
                uncertainty=context.uncertainty(picture.inputs),
                poses=poses.copy() if options.poses else None,
                reconstructions=context.reconstruct(poses, digits) if options.reconstructions else None,
                crop=picture.inputs[0] if options.crop else None,
            )
        )
    return predictions


def _weighed(
    picture: Prepared, digits: list[int], chance: float, overlooked: Notice | None, context: Context
) -> tuple[list[int], float, list[Notice]]:
    """The model's answer, its confidence and its warnings, given what the finder and the line reader saw."""
    empty = round(1 - picture.presence, 6)
    if picture.blank:
        return (digits, 0.0, [_NO_INK]) if digits else ([], empty, [])
    if picture.presence < CLEARLY_WRITING:
        if context.options.digits == "auto" and (not digits or picture.presence * chance < empty):
            return [], empty, []
        chance = round(chance * picture.presence / CLEARLY_WRITING, 6)
    warning = overlooked or (None if digits or picture.warnings.count(SEVERAL_DIGITS) else NO_DIGIT_IN_WRITING)
    return digits, min(chance, DOUBTFUL if warning else picture.max_confidence), [warning] if warning else []


def _what_else(found: Found, count: int, context: Context) -> Steps[Notice | None]:
    """Ask the line reader whether the picture holds more than these `count` digits: neighbours, or a sign."""
    transcript = yield from transcribe(found.patch.pixels, found.line, context, ALPHABET, None)
    characters = [each for each in transcript.kept if each.label in (*DIGITS, OTHER)]
    # Strokes that stand apart and were not read are most likely a small digit.
    unread = SEVERAL_DIGITS if _has_neighbours(found.strokes()) else None
    if transcript.count_confidence < _SURE_COUNT or not characters:
        return unread
    centres = [transcript.columns.corners(each.column)[:, 0].mean() for each in characters]
    apart = any(abs(other - one) > _SIDE_BY_SIDE * found.line.height for one, other in pairwise(centres))
    repeated = len(characters) > count and len({each.label for each in characters}) < len(characters)
    if apart or repeated:
        return SEVERAL_DIGITS
    # A full stop after a digit changes nothing.
    marks = transcript.kept[:-1] if transcript.kept[-1].label in ".," else transcript.kept
    signs = [each.column for each in marks if each.label in SIGNS]
    places = [sum(each.column < sign for each in characters) for sign in signs]
    # The line reader takes a small digit after a large one for a stroke that closes the number.
    return not_a_digit(places) if 0 in places or (places and not unread) else unread


def _has_neighbours(strokes: Array) -> bool:
    """Whether strokes as high as a small digit stand well apart, side by side."""
    gap, columns = _APART * bounds(strokes)[3], np.flatnonzero(strokes.any(axis=0))
    groups = np.split(columns, np.flatnonzero(np.diff(columns) > gap) + 1)
    return sum(bounds(np.ascontiguousarray(strokes[:, group]))[3] > gap for group in groups if len(group)) > 1
