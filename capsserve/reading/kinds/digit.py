"""One symbol, or two that overlap, as a model for single symbols reads them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...images.decode import Decoded
from ...images.marks import is_thumbnail, or_any_mark
from ...images.notices import DOUBTFUL, NO_DIGIT_IN_WRITING, SEVERAL_DIGITS, Notice, not_a_digit
from ...images.search import CLEARLY_WRITING, Search, find_line
from ...images.symbol_inputs import LONGEST_PAIR, as_it_is, cut_symbol
from ...prediction import Kind, Prediction, rounded
from ...tensors import Floats
from ..alphabet import ALPHABET, DIGITS, OTHER, SIGNS
from ..choices import Choices
from ..context import Context
from ..decisions import NO_DIGIT, decide
from ..doubts import with_doubts
from ..field import Field
from ..steps import NetworkCall, Steps, together
from ..transcript import transcribe

_NO_INK = Notice("no_ink", "the picture looks empty, so the digits that were asked for are a guess")
_KINDS: tuple[Kind, ...] = ("empty", "digit", "overlap")
_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


class Symbols(NamedTuple):
    """What the model saw of a field, and made of it."""

    image: Floats
    box: list[int]
    scores: Floats
    poses: Floats
    digits: list[int]  # Best first.
    confidence: float


def find(decoded: Decoded, field: Field, context: Context) -> list[Field]:
    manifest = context.manifest
    if ready := as_it_is(decoded, manifest.input_size, manifest.preparation, field.options.raw):
        return [replace(field, ready=ready, presence=float(ready[0].any()))]
    return [field.holding(with_own_marks(find_line(decoded, context.finder), decoded, field, context))]


def with_own_marks(search: Search, decoded: Decoded, field: Field, context: Context) -> Search:
    """For other classes than digits, or a thumbnail. A form's field is left out, since its print is a mark too."""
    manifest = context.manifest
    has_own_classes = manifest.reads_symbols and not set(manifest.labels) <= set(DIGITS)
    return or_any_mark(search, decoded) if (has_own_classes or is_thumbnail(decoded)) and not field.region else search


def read(fields: Sequence[Field], context: Context) -> Steps[list[Choices]]:
    symbols = yield from classify(fields, context)
    found = [index for index, field in enumerate(fields) if field.found]
    surplus = dict(
        zip(found, (yield from together([_surplus(fields[index], context) for index in found])), strict=True)
    )
    return [[as_prediction(field, symbols[index], context, surplus.get(index))] for index, field in enumerate(fields)]


def classify(fields: Sequence[Field], context: Context) -> Steps[list[Symbols]]:
    """All in one array, since for small pictures the time for each counts most."""
    manifest, shown = context.manifest, [_shown(field, context) for field in fields]
    outputs = yield NetworkCall("symbols", np.stack([image for image, _ in shown]))
    decided = {
        count: decide(outputs, count, manifest.digit_counts, manifest.calibration)
        for count in {field.options.digits for field in fields}
    }
    symbols = []
    for row, (field, (image, box)) in enumerate(zip(fields, shown, strict=True)):
        decisions = decided[field.options.digits]
        is_blank = not (field.found or field.ready) and isinstance(field.options.digits, str)
        digits = [] if is_blank else [digit for digit in decisions.digits[row].tolist() if digit != NO_DIGIT]
        scores, poses = outputs["scores"][row], outputs["poses"][row]
        symbols.append(Symbols(image, box, scores, poses, digits, float(decisions.confidence[row])))
    return symbols


def as_prediction(field: Field, symbols: Symbols, context: Context, surplus: Notice | None = None) -> Prediction:
    """The model's answer, weighed with the finder's chance that anything is written."""
    options, digits, confidence = field.options, symbols.digits, symbols.confidence
    presence, warning = field.found.presence if field.found else field.presence, None
    if not (field.found or field.ready):
        confidence, warning = (0.0, _NO_INK) if digits else (1 - presence, None)
    elif (
        presence < CLEARLY_WRITING and options.digits == "auto" and presence * confidence * bool(digits) < 1 - presence
    ):
        digits, confidence = [], 1 - presence
    else:
        warning = surplus or (None if digits else NO_DIGIT_IN_WRITING)
        confidence = min(confidence * min(1, presence / CLEARLY_WRITING), DOUBTFUL if warning else 1)
    labels = [context.manifest.labels[digit] for digit in digits]
    prediction = Prediction(
        kind=_KINDS[len(digits)],
        text="".join(labels),
        digits=digits,
        labels=labels,
        boxes=[list(symbols.box) for _ in digits],
        confidence=round(confidence, 6),
        scores=rounded(symbols.scores),
        warnings=[warning] if warning else [],
        uncertainty=context.uncertainty(symbols.image[None]),
        poses=symbols.poses.copy() if options.poses else None,
        reconstructions=context.reconstruct(symbols.poses, digits) if options.reconstructions else None,
        crop=symbols.image if options.crop else None,
    )
    return with_doubts(prediction, field)


def _shown(field: Field, context: Context) -> tuple[Floats, list[int]]:
    manifest = context.manifest
    if field.found:
        image, box = cut_symbol(field.found, manifest.input_size, manifest.preparation)
        return image, field.frame.box(
            _CORNERS * (box.length, box.height) + (box.x, box.y), field.found.patch.to_picture
        )
    if field.ready is None:
        return np.zeros(manifest.input_size, np.float32), [0, 0, *field.frame.size]
    image, (x, y, width, height) = field.ready
    if field.region is None:
        return image, [x, y, width, height]
    return image, field.frame.box((_CORNERS + 0.5) * (width, height) + (x, y))


def _surplus(field: Field, context: Context) -> Steps[Notice | None]:
    """The warning for a field that holds more than one symbol or one pair."""
    found = field.found
    assert found is not None
    if field.missed > 0.5 or found.line.length > LONGEST_PAIR * found.line.height:
        return SEVERAL_DIGITS
    if 1 not in context.manifest.digit_counts:  # Such a model has no line reader beside it.
        return None
    transcript = yield from transcribe(found, context, ALPHABET, may_turn=False, pairs_apart=True)
    labels = [each.label for each in transcript.kept]
    if transcript.overlapping > 0.5 or transcript.count_confidence < 0.5:
        return None
    characters = [place for place, label in enumerate(labels) if label in (*DIGITS, OTHER)]
    if len(characters) > 1:
        return SEVERAL_DIGITS
    # A full stop after a digit changes nothing.
    signs = [place for place, label in enumerate(labels) if label in SIGNS and (label not in ".," or not place)]
    return not_a_digit([int(place > characters[0]) for place in signs]) if signs and characters else None
