"""Whatever is there: nothing, a digit, two on top of each other, a number, or a page of them.

The line reader reads everything first, and says how the digits stand. Those that overlap go to the model for single
symbols, and for a lone one both have a say.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ...images.decode import Decoded
from ...images.search import find_line, find_numbers
from ...images.symbol_inputs import LONGEST_PAIR, as_it_is
from ...prediction import Prediction
from ..alphabet import ALPHABET, DIGITS, SIGNS
from ..context import Context
from ..ctc import Text
from ..field import Field
from ..steps import Steps, together
from ..transcript import Transcript
from . import digit, number

_MOST_WITH_EXTRAS = 16  # Lines. For a fuller page, poses and pictures would take tens of megabytes.
_CLEARLY_A_NUMBER = 0.8  # The finder gives nearly every real number this chance of being one.
_PAIRS = (
    3.0  # Raises the line reader's odds of a pair. It meets few, and the other network allows for their rarity too.
)
_MAYBE_ALONE = 0.3  # A line reader that gives one digit this chance, beside longer texts, asks the other network.
_LEAST_CHANCE = 1e-3  # Neither network can rule an answer out alone.


def find(decoded: Decoded, field: Field, context: Context) -> list[Field]:
    manifest = context.manifest
    if manifest.reads_symbols and (ready := as_it_is(decoded, manifest.input_size, manifest.preparation)):
        return [replace(field, kind="digit", ready=ready)]
    if field.region:
        return [field.holding(find_line(decoded, context.finder))]
    search = find_numbers(decoded, context.finder)
    options, others = field.options, search.lines[1:]
    if len(search.lines) > _MOST_WITH_EXTRAS:
        options = replace(options, poses=False, reconstructions=False, crop=False)
    field = replace(field, options=options, may_turn=not others)
    return [field.holding(search), *(replace(field, found=line, presence=line.presence) for line in others)]


def read(fields: Sequence[Field], context: Context) -> Steps[list[Prediction]]:
    return together([_read(field, context) for field in fields])


def _read(field: Field, context: Context) -> Steps[Prediction]:
    manifest, found = context.manifest, field.found
    transcript = yield from number.transcribe_field(field, context)
    if manifest.reads_symbols and found is None:
        [symbols] = yield from digit.classify([field], context)
        return digit.as_prediction(field, symbols, context)
    if manifest.reads_symbols and found and transcript and found.line.length < LONGEST_PAIR * found.line.height:
        overlapping, lone = _overlapping(transcript), _lone_chances(transcript)
        # A digit beside a letter is a number with a warning, though only one digit was read.
        alone = (1 - overlapping) * sum(lone.values()) * (not (transcript.left_out and transcript.kept))
        if overlapping + alone > 0.5 or alone > _MAYBE_ALONE:
            [symbols] = yield from digit.classify([field], context)
            if not manifest.classifies_in_rows:
                symbols = _pooled(symbols, lone, overlapping)
            symbols = symbols._replace(confidence=symbols.confidence * (overlapping + alone))
            return _as_likely_as_it_is_a_number(digit.as_prediction(field, symbols, context), field)
    answer = yield from number.read_number(field, transcript, context)
    return _as_likely_as_it_is_a_number(replace(answer, kind="digit") if answer.text in DIGITS else answer, field)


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


def _pooled(symbols: digit.Symbols, lone: dict[Text, float], overlapping: float) -> digit.Symbols:
    """The answer that suits both networks best, by the geometric mean of their chances."""
    total = overlapping + (1 - overlapping) * sum(lone.values())
    of_reader = {text: (1 - overlapping) * chance / total for text, chance in lone.items()}
    own, scores = tuple(symbols.digits), symbols.scores.tolist()
    ranked = tuple(sorted(range(len(scores)), key=scores.__getitem__, reverse=True))
    # The line reader only says that there is a pair. Which one is for the model to say.
    of_reader[ranked[:2]] = overlapping / total * (symbols.confidence if len(own) == 2 else 0.5)
    others: dict[Text, float] = {(index,): score**2 for index, score in enumerate(scores)}
    others |= {(): (1 - scores[ranked[0]]) ** 2, ranked[:2]: scores[ranked[1]] ** 2}
    others.pop(own, None)
    of_model = {answer: (1 - symbols.confidence) * weight / sum(others.values()) for answer, weight in others.items()}
    of_model[own] = symbols.confidence
    weights = {
        answer: math.sqrt(max(of_reader.get(answer, 0), _LEAST_CHANCE) * chance) for answer, chance in of_model.items()
    }
    best = max(weights, key=weights.__getitem__)
    confidence = weights[best] / sum(weights.values())
    if len(best) == 2:
        confidence = min(confidence, symbols.confidence if best == own else 1 - symbols.confidence)
    return symbols._replace(digits=list(best), confidence=confidence)


def _as_likely_as_it_is_a_number(answer: Prediction, field: Field) -> Prediction:
    """The readers take a word for digits if they can. The finder has seen what stands around it."""
    found = field.found
    if not (found and answer.digits and answer.confidence):
        return answer
    is_number = min(1.0, found.number / found.presence / _CLEARLY_A_NUMBER)
    return answer if is_number == 1 else replace(answer, confidence=round(answer.confidence * is_number, 6))
