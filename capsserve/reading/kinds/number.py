"""Read a written number: as `number`, with its signs, or as `row`, its digits alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from dataclasses import field as with_default

import numpy as np

from ...images.decode import Decoded
from ...images.found import FoundLine
from ...images.notices import CROSSED_OUT, DOUBTFUL, SEVERAL_LINES, not_a_digit, too_many_digits
from ...images.search import CLEARLY_WRITING, find_line
from ...images.settings import GEOMETRY_SIZE, MAX_ROW_DIGITS
from ...prediction import Prediction, rounded
from ...tensors import Floats, Outputs
from .. import alphabet
from ..alphabet import ALPHABET, DIGITS, SIGNS, has_figures
from ..choices import Choices, changed
from ..context import Context
from ..decisions import decide
from ..doubts import guarded, with_doubts
from ..field import Field
from ..steps import NetworkCall, Steps, together
from ..symbols import is_symbol, symbol_images
from ..transcript import Character, Transcript, transcribe
from ..values import prior_of

_LONGEST_LINE = 2 * MAX_ROW_DIGITS  # In digit heights: wide boxes for that many digits.
_CLEAR_IN_GREY = 0.97  # A line that is less sure, and lies under a second ink, is read in colour too.


@dataclass(frozen=True)
class _Answer:
    """A line's characters as the named model has them."""

    text: str = ""
    characters: list[Character] = with_default(default_factory=list)  # Those that are classes of the model.
    left_out: list[Character] = with_default(default_factory=list)
    confidence: float = 1.0
    scores: Floats | None = None  # [characters, classes]
    symbols: tuple[Floats, Outputs] | None = None  # What a model for single symbols saw of each, and made of it.
    boxes: list[list[int]] | None = None  # If they are known already.


def find(decoded: Decoded, field: Field, context: Context) -> list[Field]:
    return [field.holding(find_line(decoded, context.finder))]


def read(fields: Sequence[Field], context: Context) -> Steps[list[Choices]]:
    def one(field: Field) -> Steps[Choices]:
        transcript = yield from transcribe_field(field, context)
        return with_alternatives((yield from read_number(field, transcript, context)), field, transcript, context)

    return together([guarded(one(field)) for field in fields])


def transcribe_field(field: Field, context: Context) -> Steps[Transcript | None]:
    """None if nothing was found, or a line too long to read."""
    found, row = field.found, field.options.digits == "row"
    if found is None or found.line.length > _LONGEST_LINE * found.line.height:
        return None
    wanted = ALPHABET if context.manifest.classifies_in_rows else (*DIGITS, *(() if row else SIGNS))
    pairs_apart = field.options.digits == "auto" and context.manifest.reads_symbols and not found.cell
    settings = context, wanted, prior_of(field.region), field.may_turn, pairs_apart
    grey = yield from transcribe(found, *settings)
    if found.tint is None or (grey.confidence >= _CLEAR_IN_GREY and not grey.left_out):
        return grey
    tinted = yield from transcribe(replace(found, patch=replace(found.patch, pixels=found.tint)), *settings)
    if not tinted.kept or tinted.confidence < grey.confidence * (DOUBTFUL if grey.left_out else 1):
        return grey
    # What the colour hid may have been a digit in another ink.
    is_shorter = tinted.span < 0.8 * grey.span and grey.confidence > DOUBTFUL
    return replace(tinted, confidence=min(tinted.confidence, 1 - grey.confidence / 2)) if is_shorter else tinted


def with_alternatives(answer: Prediction, field: Field, transcript: Transcript | None, context: Context) -> Choices:
    """They share the answer's doubts, and what it leaves of 1."""
    if (
        not (field.is_weighed and transcript and answer.text and answer.confidence)
        or context.manifest.classifies_in_rows
    ):
        return [answer]
    rivals = [each for each in transcript.rivals() if each.text != answer.text and has_figures(each.text)]
    sureness = min(1.0, answer.confidence / max(transcript.confidence, 1e-6))
    share = min(sureness, (1 - answer.confidence) / max(sum(each.confidence for each in rivals), 1e-9))
    return [answer, *(_alternative(answer, rival, share * rival.confidence, field, context) for rival in rivals)]


def _alternative(answer: Prediction, rival: Transcript, chance: float, field: Field, context: Context) -> Prediction:
    """Most differ in one digit's class or in a sign, and so have the answer's boxes."""
    text, figures = rival.text, [each for each in rival.kept if each.label in DIGITS]
    boxes = answer.boxes if len(figures) == len(answer.boxes) else None
    other = _prediction(field, _Answer(text, figures, confidence=chance, boxes=boxes), rival, context)
    kind = "digit" if text in DIGITS and field.kind == "anything" else other.kind
    return changed(other, kind=kind, scores=answer.scores, warnings=answer.warnings)


def read_number(field: Field, transcript: Transcript | None, context: Context) -> Steps[Prediction]:
    found, empty = field.found, _Answer(confidence=1 - field.presence)
    if found is None:
        return with_doubts(_prediction(field, empty, None, context), field)
    if transcript is None:
        return Prediction(error=too_many_digits().about(None))
    if context.manifest.classifies_in_rows:
        answer = yield from _as_classified(found, transcript, () if field.options.digits == "row" else SIGNS, context)
    else:
        answer = yield from _as_transcribed(field, found, transcript, context)
    if found.presence < CLEARLY_WRITING and found.presence * answer.confidence < 1 - found.presence:
        return with_doubts(_prediction(field, empty, None, context), field)  # That nothing is written is likelier.
    if len(answer.characters) > MAX_ROW_DIGITS:
        return Prediction(error=too_many_digits().about(None))

    warnings = [SEVERAL_LINES] if field.missed > 0.5 and (field.region or field.options.digits != "auto") else []
    # Writing that the finder saw and the reader did not is no sure blank.
    seen = bool(answer.text or answer.left_out)
    confidence = answer.confidence * (min(1, found.presence / CLEARLY_WRITING) if seen else 1 - found.presence)
    if marks := [each.column for each in answer.left_out if each.label != alphabet.CROSSED_OUT]:
        warnings.append(not_a_digit([sum(each.column < mark for each in answer.characters) for mark in marks]))
    confidence = min(confidence, DOUBTFUL if warnings else 1)
    if any(each.label == alphabet.CROSSED_OUT for each in answer.left_out):
        warnings.append(CROSSED_OUT)
    prediction = _prediction(field, replace(answer, confidence=confidence), transcript, context)
    return with_doubts(changed(prediction, warnings=warnings), field, transcript.turned)


def _as_transcribed(field: Field, found: FoundLine, transcript: Transcript, context: Context) -> Steps[_Answer]:
    """The line reader's own reading. A model for single symbols only adds poses and pictures, on request."""
    manifest, options = context.manifest, field.options
    digits = [each for each in transcript.kept if each.label in DIGITS]
    chances = transcript.columns.chances[[each.column for each in digits]]
    symbols = None
    wanted = (options.poses and options.poses_of_numbers) or options.reconstructions or options.crop
    if digits and wanted and not manifest.reads_lines:
        images = symbol_images(found, transcript.columns, digits, manifest)
        symbols = images, (yield NetworkCall("symbols", images))
    scores = chances[:, [ALPHABET.index(label) for label in manifest.labels]]
    return _Answer(transcript.text, digits, transcript.left_out, transcript.confidence, scores, symbols)


def _as_classified(found: FoundLine, transcript: Transcript, signs: Sequence[str], context: Context) -> Steps[_Answer]:
    """The line reader says where the characters are, and the named model what each is."""
    manifest = context.manifest
    if not transcript.kept:
        return _Answer(confidence=transcript.confidence)
    images = symbol_images(found, transcript.columns, transcript.kept, manifest)
    outputs = yield NetworkCall("symbols", images)
    decisions = decide(outputs, 1, manifest.digit_counts, manifest.calibration)
    text, rows, characters, left_out = "", [], [], []
    for row, located in enumerate(transcript.kept):
        label = manifest.labels[decisions.digits[row, 0]]
        if is_symbol(located.label, label, float(outputs["scores"][row].max())):
            text += label
            rows.append(row)
            characters.append(Character(label, located.column, float(decisions.confidence[row])))
        elif located.label in signs:
            text += located.label
        else:
            left_out.append(located)
    confidence = transcript.count_confidence * math.prod(each.confidence for each in characters)
    confidence *= math.prod(each.confidence for each in transcript.kept if each.label in signs)
    kept: Outputs = {"scores": outputs["scores"][rows], "poses": outputs["poses"][rows]}
    return _Answer(text, characters, left_out, confidence, kept["scores"], (images[rows], kept))


def _prediction(field: Field, answer: _Answer, transcript: Transcript | None, context: Context) -> Prediction:
    manifest, options = context.manifest, field.options
    digits = [manifest.labels.index(each.label) for each in answer.characters]
    scores = [0.0] * len(manifest.labels) if answer.scores is None else rounded(answer.scores.max(axis=0, initial=0))
    prediction = Prediction(
        kind="number" if answer.text else "empty",
        digits=digits,
        labels=[each.label for each in answer.characters],
        boxes=answer.boxes or (_boxes(field, transcript, answer.characters) if transcript and digits else []),
        confidence=round(min(1.0, answer.confidence), 6),
        scores=scores,
        text=answer.text,
        digit_confidences=[round(min(1.0, each.confidence), 6) for each in answer.characters],
    )
    wants_more = options.uncertainty or options.poses or options.reconstructions or options.crop
    return _with_extras(prediction, field, answer, transcript, context) if wants_more else prediction


def _with_extras(
    prediction: Prediction, field: Field, answer: _Answer, transcript: Transcript | None, context: Context
) -> Prediction:
    manifest, options, digits = context.manifest, field.options, prediction.digits
    images = np.zeros((0, *manifest.input_size), np.float32)
    poses = np.zeros((0, len(manifest.labels), manifest.pose_dimensions), np.float32)
    if answer.symbols:
        images, poses = answer.symbols[0], answer.symbols[1]["poses"]
    own_poses = poses[np.arange(len(poses)), digits[: len(poses)]]
    crop = np.concatenate(images, axis=-1) if len(images) else np.zeros(manifest.input_size, np.float32)
    if transcript and manifest.reads_lines:
        own_poses = transcript.columns.poses[[each.column for each in answer.characters], GEOMETRY_SIZE:][
            :, : manifest.pose_dimensions
        ]
        crop = transcript.columns.cut[None]
    return replace(
        prediction,
        uncertainty=context.uncertainty(images),
        poses=own_poses if options.poses and options.poses_of_numbers else None,
        reconstructions=context.reconstruct(poses, digits) if options.reconstructions else None,
        crop=crop if options.crop else None,
    )


def _boxes(field: Field, transcript: Transcript, characters: Sequence[Character]) -> list[list[int]]:
    assert field.found is not None
    corners = transcript.columns.corners([each.column for each in characters])
    return field.frame.each_box(corners, field.found.patch.to_picture)
