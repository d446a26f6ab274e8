"""The answer for a page that has no template: its numbers in reading order, and its tables."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..images.notices import CROSSED_OUT, GAP_AFTER_MARK, NOT_A_NUMBER, SMALL_WRITING, WORDS_IN_CELL
from ..images.rows import gap_between, rows_of
from ..prediction import Prediction, Table
from .batches import Answer
from .choices import doubted
from .context import Context, with_confidence_warning
from .judging import field_choices, is_struck, judged
from .tables import Place, settle_table
from .wholes import whole_of

_MAYBE_A_NUMBER = 0.25
_MOST_DIGITS_IN_A_LETTER = 2
_LEAST_DOUBT = 0.3  # What is taken for a word only because of its column is one to look at.
_GAP_IN_A_NUMBER = 2.0  # In digit heights.
_ONE_NUMBER = re.compile(r"\S*\d[.,] \d{2,3}(\D\S*)?")


def page_answer(answers: Sequence[Answer], context: Context) -> Prediction:
    """What is likelier a word than a number is left out. It stays in the confidence, and in the warnings."""
    lines = [judged(each) for each in answers if not each.layout]
    tables = [_table(each, table, lines, context) for table, each in enumerate(each for each in answers if each.layout)]
    # A woven cloth or a tiled floor around the page is a grid too, but nothing in it reads well as a number.
    tables = [each for each in tables if _holds_numbers(each)] or tables
    kept = {index for index, each in enumerate(lines) if each.number > 0.5}
    kept = kept or {max(range(len(lines)), key=lambda at: (lines[at].number, answers[at].number))}
    whole = lines[min(kept)].choices[0] if len(kept) == 1 else _numbers([lines[at] for at in sorted(kept)], context)
    if whole.confidence is None:
        return whole
    confidence, notices = whole.confidence, list(whole.warnings)
    for each in (each for index, each in enumerate(lines) if index not in kept):
        confidence *= 1 - each.number if each.line else each.choices[0].confidence or 0.0
        notices += [notice for notice in each.choices[0].warnings if notice in (CROSSED_OUT, SMALL_WRITING)]
        notices += [NOT_A_NUMBER] * (each.number > _MAYBE_A_NUMBER)
    return replace(whole, confidence=round(confidence, 6), warnings=list(dict.fromkeys(notices)), tables=tables or None)


def _holds_numbers(table: Table) -> bool:
    return sum(cell.confidence for row in table.rows for cell in row if cell.text) > 0.5


def _table(answer: Answer, table: int, lines: list[Answer], context: Context) -> Table:
    """What the table settles of its numbers is put back into `lines`."""
    assert answer.layout is not None
    held: dict[Place, list[int]] = defaultdict(list)
    for index, each in enumerate(lines):
        if each.cell and each.cell[0] == table:
            held[each.cell[1:]].append(index)
    for column in range(answer.layout.found.traces.shape[1]):
        _among_words(
            [index for (_, at), own in held.items() if at == column for index in own],
            int(answer.layout.found.has_words[1:, column].sum()),
            lines,
        )
    numbers, others, holders = {}, {}, {}
    for place, own in held.items():
        if any(lines[index].number > 0.5 and not lines[index].choices[0].error for index in own):
            holder, numbers[place] = field_choices([lines[index] for index in own])
            holders[place] = own[holder]
        else:
            others[place] = _no_number(max((lines[index] for index in own), key=lambda each: each.number))
    settled = settle_table(answer.layout, numbers, others)
    for place, number in settled.numbers.items():
        lines[holders[place]] = lines[holders[place]]._replace(choices=[number])
    return settled.table


def _among_words(column: Sequence[int], unread_words: int, lines: list[Answer]) -> None:
    """In a column of grades, what reads as a doubtful 13 is a B."""
    chances = {index: lines[index].choices[0].confidence or 0.0 for index in column if lines[index].number > 0.5}
    words, numbers = unread_words + len(column) - len(chances), len(chances)
    for index, chance in chances.items() if words > 2 * numbers + 2 else ():
        if len(lines[index].choices[0].digits) <= _MOST_DIGITS_IN_A_LETTER:
            as_number, as_word = chance * (numbers - 0.5), (1 - chance) * words
            number = max(as_number / (as_number + as_word), _LEAST_DOUBT)
            lines[index] = lines[index]._replace(number=min(lines[index].number, number))


def _no_number(line: Answer) -> Prediction:
    error, struck = line.choices[0].error, is_struck(line)
    confidence = line.choices[0].confidence if struck else 1 - line.number
    return Prediction(confidence=confidence, warnings=[error or (CROSSED_OUT if struck else WORDS_IN_CELL)])


def _numbers(answers: Sequence[Answer], context: Context) -> Prediction:
    rows = [[_placed(number, context) for number in _doubting_gaps(row)] for row in _in_rows(answers)]
    numbers = [number for row in rows for number in row]
    text = "\n".join("\t".join(number.text or "" for number in row) for row in rows)
    named = {f"number {place}": number for place, number in enumerate(numbers, 1)}
    return replace(whole_of("page", text, named, context), numbers=numbers)


def _doubting_gaps(row: Sequence[Answer]) -> list[Prediction]:
    """Nothing on the paper tells the list 120, 340 from the amount 120,340 with a wide gap in it."""
    numbers, parts = [each.choices[0] for each in row], set[int]()
    for place, (first, second) in enumerate(pairwise(row)):
        is_near = first.line and second.line and gap_between(first.line, second.line) < _GAP_IN_A_NUMBER
        if is_near and not first.cell and _ONE_NUMBER.fullmatch(f"{numbers[place].text} {numbers[place + 1].text}"):
            parts |= {place, place + 1}
    return [doubted(number, GAP_AFTER_MARK) if place in parts else number for place, number in enumerate(numbers)]


def _in_rows(answers: Sequence[Answer]) -> list[list[Answer]]:
    """A table's own rows stay together, however it is bent."""
    in_cells: dict[tuple[int, ...], list[Answer]] = defaultdict(list)
    for answer in sorted((each for each in answers if each.cell), key=lambda each: each.cell or ()):
        in_cells[(answer.cell or ())[:2]].append(answer)
    loose = [each for each in answers if not each.cell]
    rows = [
        *in_cells.values(),
        *([loose[at] for at in row] for row in rows_of([each.line for each in loose if each.line])),
    ]
    heights = [float(np.mean([each.line.y for each in row if each.line])) for row in rows]
    tops: dict[int, float] = {}
    for index, (table, _) in enumerate(in_cells):
        heights[index] = tops.setdefault(table, max([heights[index], *tops.values()]))
    return [rows[index] for index in sorted(range(len(rows)), key=heights.__getitem__)]


def _placed(number: Prediction, context: Context) -> Prediction:
    if number.boxes:
        left, top = (min(box[axis] for box in number.boxes) for axis in (0, 1))
        right, bottom = (max(box[axis] + box[axis + 2] for box in number.boxes) for axis in (0, 1))
        number = replace(number, box=[left, top, right - left, bottom - top])
    return with_confidence_warning(number, context.options)
