"""Whether a line is a number, now that it has been read, and which of the lines in one field is its answer."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..images.notices import CROSSED_OUT, SEVERAL_IN_FIELD
from .alphabet import has_figures
from .batches import Answer
from .choices import Choices, chances_of, doubted, with_chances

_CLEARLY_A_NUMBER = 0.9  # Nearly every real number has this chance of being one.
_READERS_SAY = 0.7  # How much the log-odds of a reading add to those of its being a number.
_LETTERS_SAY = -2.0  # What letters among its digits add.


def judged(answer: Answer) -> Answer:
    """With the chance that it is a number, and a confidence that allows for that."""
    prediction, seen = answer.choices[0], min(answer.number, 0.999)
    if not (prediction.digits or has_figures(prediction.text or "")) or prediction.confidence is None:
        return answer._replace(number=seen if prediction.error else 0.0 if is_struck(answer) else seen**2 / 2)
    # A word seldom reads well as digits. But print always does, also where it is part of a phrase.
    read = min(max(prediction.confidence, 0.02), 0.98)
    has_letters = any(warning.code == "not_a_digit" for warning in prediction.warnings)
    say = _LETTERS_SAY if has_letters else _READERS_SAY * math.log(read / (1 - read))
    odds = seen / (1 - seen) * math.exp(say * (1 - answer.printed) if say > 0 else say)
    number, choices = odds / (1 + odds), answer.choices
    if number < _CLEARLY_A_NUMBER:
        choices = with_chances(choices, [each * number / _CLEARLY_A_NUMBER for each in chances_of(choices)], first=0)
    return answer._replace(choices=choices, number=number)


def is_struck(answer: Answer) -> bool:
    return CROSSED_OUT in answer.choices[0].warnings and not answer.choices[0].digits


def field_choices(lines: Sequence[Answer]) -> tuple[int, Choices]:
    """Which of a field's lines holds its number, and that line's readings with what the others add to them."""
    if len(lines) == 1:
        return 0, lines[0].choices
    chances = [judged(each).number for each in lines]
    numbers = [index for index, chance in enumerate(chances) if chance > 0.5] or [chances.index(max(chances))]
    # A value that is partly struck out gives way to a whole one.
    whole = [index for index in numbers if CROSSED_OUT not in lines[index].choices[0].warnings] or numbers
    chosen = min(whole, key=lambda index: line.y if (line := lines[index].line) else 0)
    choices = lines[chosen].choices
    if len(whole) > 1:
        return chosen, [doubted(choices[0], SEVERAL_IN_FIELD)]
    sure = math.prod(1 - min(chance, 0.5) for index, chance in enumerate(chances) if index != chosen)
    choices = with_chances(choices, [sure * each for each in chances_of(choices)], first=0)
    if any(CROSSED_OUT in each.choices[0].warnings for each in lines):
        choices = [replace(each, warnings=list(dict.fromkeys([*each.warnings, CROSSED_OUT]))) for each in choices]
    return chosen, choices
