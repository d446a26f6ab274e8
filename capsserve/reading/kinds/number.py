"""Read a written number: as `number`, with its signs, or as `row`, its digits alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from capsserve.images.boxes import box_around, place
from capsserve.images.decode import Decoded
from capsserve.images.found import Found
from capsserve.images.notices import (
    CROSSED_OUT,
    DOUBTFUL,
    SEVERAL_LINES,
    UPSIDE_DOWN,
    Notice,
    not_a_digit,
    too_many_digits,
)
from capsserve.images.planes import Box
from capsserve.images.search import CLEARLY_WRITING, search
from capsserve.images.settings import GEOMETRY_SIZE, MAX_ROW_DIGITS
from capsserve.images.tiles import Finder
from capsserve.prediction import Prediction, rounded
from capsserve.tensors import Floats, Outputs

from . import alphabet
from .alphabet import ALPHABET, DIGITS, SIGNS
from .context import Context, confidence_warnings
from .decisions import decide
from .steps import Request, Steps
from .symbols import is_symbol, symbol_images
from .transcript import Character, Prior, Transcript, transcribe

_LONGEST_LINE = 2 * MAX_ROW_DIGITS  # In digit heights: wide boxes for that many digits.


@dataclass(frozen=True)
class PreparedLine:
    source: str | None
    found: Found | None
    presence: float  # The chance that the picture holds any writing.
    size: tuple[int, int]  # Of the picture that was searched.
    region: Box  # Where that lies in the user's picture.
    warnings: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class _Answer:
    """A line's characters as the named model has them."""

    text: str = ""
    characters: list[Character] = field(default_factory=list)  # Those that are classes of the model.
    left_out: list[Character] = field(default_factory=list)
    confidence: float = 1.0
    scores: Floats | None = None  # [characters, classes]
    symbols: tuple[Floats, Outputs] | None = None  # What a model for single symbols saw of each, and made of it.


def prepare_line(decoded: Decoded, finder: Finder, source: str | None) -> PreparedLine:
    found, presence = search(decoded, finder)
    if found and found.line.length > _LONGEST_LINE * found.line.height:
        raise too_many_digits()
    return PreparedLine(source, found, presence, decoded.size, decoded.region, tuple(decoded.warnings))


def read_number(picture: PreparedLine, context: Context, prior: Prior | None = None) -> Steps[Prediction]:
    found, manifest, options = picture.found, context.manifest, context.options
    empty = _Answer(confidence=1 - picture.presence)
    if found is None:
        return _prediction(picture, empty, None, [], context)
    row = options.digits == "row"
    signs = () if row else SIGNS
    wanted = ALPHABET if manifest.classifies_in_rows else (*DIGITS, *signs)
    transcript = yield from transcribe(found.patch.pixels, found.line, context, wanted, prior, row)
    if manifest.classifies_in_rows:
        answer = yield from _as_classified(found, transcript, signs, context)
    else:
        answer = yield from _as_transcribed(found, transcript, context)
    if found.presence < CLEARLY_WRITING and found.presence * answer.confidence < 1 - found.presence:
        return _prediction(picture, empty, None, [], context)  # That nothing is written is the likelier answer.
    if len(answer.characters) > MAX_ROW_DIGITS:
        return Prediction(picture.source, error=too_many_digits().about(picture.source))

    warnings = []
    # Writing that the finder saw and the reader did not is no sure blank.
    seen = bool(answer.text or answer.left_out)
    confidence = answer.confidence * (min(1, found.presence / CLEARLY_WRITING) if seen else 1 - found.presence)
    if found.rival > 0.5:
        warnings.append(SEVERAL_LINES)
    if marks := [each.column for each in answer.left_out if each.label != alphabet.CROSSED_OUT]:
        warnings.append(not_a_digit([sum(each.column < mark for each in answer.characters) for mark in marks]))
    confidence = min(confidence, DOUBTFUL if warnings else 1 - found.rival / 2)
    if any(each.label == alphabet.CROSSED_OUT for each in answer.left_out):
        warnings.append(CROSSED_OUT)
    if transcript.turned:
        warnings.append(UPSIDE_DOWN)
    return _prediction(picture, replace(answer, confidence=confidence), transcript, warnings, context)


def _as_transcribed(found: Found, transcript: Transcript, context: Context) -> Steps[_Answer]:
    """The line reader's own reading. A model for single symbols only adds poses and pictures, on request."""
    manifest, options = context.manifest, context.options
    digits = [each for each in transcript.kept if each.label in DIGITS]
    chances = transcript.columns.chances[[each.column for each in digits]]
    symbols = None
    if digits and not manifest.reads_lines and (options.poses or options.reconstructions or options.crop):
        images = symbol_images(found, transcript.columns, digits, manifest)
        symbols = images, (yield Request("symbols", images))
    text = "".join(each.label for each in transcript.kept)
    scores = chances[:, [ALPHABET.index(label) for label in manifest.labels]]
    return _Answer(text, digits, transcript.left_out, transcript.confidence, scores, symbols)


def _as_classified(found: Found, transcript: Transcript, signs: Sequence[str], context: Context) -> Steps[_Answer]:
    """The line reader says where the characters are, and the named model what each is."""
    manifest = context.manifest
    if not transcript.kept:
        return _Answer(confidence=transcript.confidence)
    images = symbol_images(found, transcript.columns, transcript.kept, manifest)
    outputs = yield Request("symbols", images)
    decisions = decide(outputs["scores"], 1, manifest.digit_counts, manifest.calibration)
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


def _prediction(
    picture: PreparedLine, answer: _Answer, transcript: Transcript | None, warnings: list[Notice], context: Context
) -> Prediction:
    manifest, options = context.manifest, context.options
    digits = [manifest.labels.index(each.label) for each in answer.characters]
    scores = np.zeros((0, len(manifest.labels)), np.float32) if answer.scores is None else answer.scores
    confidence = round(min(1.0, answer.confidence), 6)
    images = np.zeros((0, *manifest.input_size), np.float32)
    poses = np.zeros((0, len(manifest.labels), manifest.pose_dimensions), np.float32)
    if answer.symbols:
        images, poses = answer.symbols[0], answer.symbols[1]["poses"]
    own_poses = poses[np.arange(len(poses)), digits[: len(poses)]]
    crop = np.concatenate(images, axis=-1) if len(images) else np.zeros(manifest.input_size, np.float32)
    if transcript and manifest.reads_lines:
        own_poses = transcript.columns.poses[[each.column for each in answer.characters], GEOMETRY_SIZE:]
        crop = transcript.columns.cut[None]
    return Prediction(
        source=picture.source,
        digits=digits,
        labels=[each.label for each in answer.characters],
        boxes=[_box(picture, transcript, each) for each in answer.characters] if transcript else [],
        confidence=confidence,
        scores=rounded(scores.max(axis=0, initial=0)),
        warnings=[*picture.warnings, *warnings, *confidence_warnings(confidence, options)],
        text=answer.text,
        digit_confidences=[round(min(1.0, each.confidence), 6) for each in answer.characters],
        uncertainty=context.uncertainty(images),
        poses=own_poses if options.poses else None,
        reconstructions=context.reconstruct(poses, digits) if options.reconstructions else None,
        crop=crop if options.crop else None,
    )


def _box(picture: PreparedLine, transcript: Transcript, character: Character) -> list[int]:
    assert picture.found is not None
    matrix = picture.found.patch.to_picture
    corners = transcript.columns.corners(character.column) @ matrix[:2, :2].T + matrix[:2, 2]
    return list(place(box_around(corners, picture.size), picture.size, picture.region))
