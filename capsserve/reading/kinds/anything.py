"""Whatever is there: nothing, a digit, two on top of each other, a number, or a page of them.

The line reader reads everything first, and says how the digits stand. Those that overlap go to the model for single
symbols, and for a lone one both have a say.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...images.decode import Decoded
from ...images.line_maps import MAYBE_A_NUMBER
from ...images.search import find_line, find_numbers
from ...images.symbol_inputs import LONGEST_PAIR, as_it_is
from ...prediction import Prediction
from ..alphabet import ALPHABET, CROSSED_OUT, DIGITS, OTHER, SIGNS
from ..choices import Choices
from ..context import Context
from ..counting import chances_of_answers
from ..ctc import Text
from ..doubts import guarded
from ..field import Field
from ..steps import Steps, together
from ..transcript import Transcript
from . import digit, number, table

# Raises the line reader's odds of a pair. It meets few, and the other network allows for their rarity too.
_PAIRS = 20.0
_MAYBE_ALONE = 0.3  # A line reader that gives one digit this chance, beside longer texts, asks the other network.
_LEAST_CHANCE = 1e-3  # Neither network can rule an answer out alone.


def find(decoded: Decoded, field: Field, context: Context) -> list[Field]:
    manifest = context.manifest
    if manifest.reads_symbols and (ready := as_it_is(decoded, manifest.input_size, manifest.preparation)):
        return [replace(field, kind="digit", ready=ready)]
    if field.region:
        return [field.holding(find_line(decoded, context.finder))]
    return table.fields_of(digit.with_own_marks(find_numbers(decoded, context.finder), decoded, field, context), field)


def read(fields: Sequence[Field], context: Context) -> Steps[list[Choices]]:
    def one(field: Field) -> Steps[Choices]:
        transcript = yield from number.transcribe_field(field, context)
        return number.with_alternatives((yield from _read(field, transcript, context)), field, transcript, context)

    return together([guarded(one(field)) for field in fields])


def _read(field: Field, transcript: Transcript | None, context: Context) -> Steps[Prediction]:
    manifest, found = context.manifest, field.found
    if manifest.reads_symbols and found is None:
        [symbols] = yield from digit.classify([field], context)
        return digit.as_prediction(field, symbols, context)
    if manifest.reads_symbols and found and transcript and found.line.length < LONGEST_PAIR * found.line.height:
        symbols_read = yield from _as_symbols(field, transcript, context)
        if symbols_read:
            return symbols_read
    if transcript and _is_word(field, transcript):
        transcript = replace(transcript, kept=[])
    answer = yield from number.read_number(field, transcript, context)
    return replace(answer, kind="digit") if answer.text in DIGITS else answer


def _is_word(field: Field, transcript: Transcript) -> bool:
    """Whether the finder and the line reader agree on that. Then its strokes that read as digits are none."""
    looks_it = field.found is not None and field.found.number < MAYBE_A_NUMBER and not field.region
    return looks_it and any(each.label == OTHER for each in transcript.left_out)


def _as_symbols(field: Field, transcript: Transcript, context: Context) -> Steps[Prediction | None]:
    """None if the field is likelier a number than one digit or a pair."""
    # In a table, two digits are a number however tightly they are written.
    overlapping, lone = 0.0 if field.found and field.found.cell else _overlapping(transcript), _lone_chances(transcript)
    # A digit beside a letter needs the warning that a number gets.
    # A lone cross stays a doubt, since it may be a tick or a letter, but on a page it is a correction.
    struck = any(each.label == CROSSED_OUT for each in transcript.left_out) and not field.may_turn
    alone = (1 - overlapping) * sum(lone.values()) * (not (struck or (transcript.left_out and transcript.kept)))
    if overlapping + alone <= 0.5 and alone <= _MAYBE_ALONE:
        return None
    [symbols] = yield from digit.classify([field], context)
    if overlapping + alone <= 0.5 and not (len(symbols.digits) == 1 and symbols.confidence > transcript.confidence):
        return None
    if not context.manifest.classifies_in_rows:
        symbols = _pooled(symbols, _chances(symbols, context), lone, overlapping)
    return digit.as_prediction(field, symbols._replace(confidence=symbols.confidence * (overlapping + alone)), context)


def _overlapping(transcript: Transcript) -> float:
    chance = transcript.overlapping
    return _PAIRS * chance / (_PAIRS * chance + 1 - chance)


def _lone_chances(transcript: Transcript) -> dict[Text, float]:
    """The line reader's chances of each lone digit, and of none. A full stop after a digit changes nothing."""
    lone: dict[Text, float] = defaultdict(float)
    for text, chance in transcript.chances.items():
        text = text[:1] if text[1:] == (ALPHABET.index("."),) else text
        if len(text) < 2 and all(ALPHABET[label] not in SIGNS for label in text):
            lone[text] += chance
    return lone


def _chances(symbols: digit.Symbols, context: Context) -> dict[Text, float]:
    """The model's chance of each answer. One that does not count gives only its own, and the rest share by score."""
    if counting := context.manifest.calibration.counting:
        return chances_of_answers(symbols.scores, symbols.poses, counting)
    own, scores = tuple(symbols.digits), symbols.scores.tolist()
    ranked = tuple(sorted(range(len(scores)), key=scores.__getitem__, reverse=True))
    others: dict[Text, float] = {(index,): score**2 for index, score in enumerate(scores)}
    others |= {(): (1 - scores[ranked[0]]) ** 2, ranked[:2]: scores[ranked[1]] ** 2}
    others.pop(own, None)
    share = (1 - symbols.confidence) / sum(others.values())
    return {answer: share * weight for answer, weight in others.items()} | {own: symbols.confidence}


def _pooled(
    symbols: digit.Symbols, of_model: dict[Text, float], lone: dict[Text, float], overlapping: float
) -> digit.Symbols:
    """The answer that suits both networks best, by the geometric mean of their chances."""
    total = overlapping + (1 - overlapping) * sum(lone.values())
    weights = {
        answer: math.sqrt(max((1 - overlapping) * lone.get(answer, 0) / total, _LEAST_CHANCE) * chance)
        for answer, chance in of_model.items()
        if len(answer) < 2
    }
    # The line reader only says that there is a pair. Which one is for the model to say.
    pairs = {answer: chance for answer, chance in of_model.items() if len(answer) == 2}
    any_pair = max(sum(pairs.values()), 1e-30)
    weights[pair := max(pairs, key=pairs.__getitem__)] = math.sqrt(max(overlapping / total, _LEAST_CHANCE) * any_pair)
    best = max(weights, key=weights.__getitem__)
    confidence = weights[best] / sum(weights.values())
    if best == pair:
        confidence = min(confidence * pairs[pair] / any_pair, max(pairs[pair], 0.5))
    return symbols._replace(digits=list(best), confidence=confidence)
