"""From the answers for fields to that for their page, and from pages to documents."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from ..images.notices import CROSSED_OUT, DOUBTFUL, NOT_A_NUMBER, SMALL_WRITING, Notice
from ..images.rows import rows_of
from ..prediction import Kind, Prediction
from .batches import Answer
from .context import Context, with_confidence_warning
from .field import FoundPage
from .kinds import kind_for

_CLEARLY_A_NUMBER = 0.9  # Nearly every real number has this chance of being one.
_MAYBE_A_NUMBER = 0.25
_READERS_SAY = 0.7  # How much the log-odds of a reading add to those of its being a number.
_LETTERS_SAY = -2.0  # What letters among its digits add.


def assemble(page: FoundPage, answers: Sequence[Answer], context: Context) -> Prediction:
    if page.error:
        return Prediction(page.source, error=page.error)
    if context.options.template:
        whole = _form(answers, context)
        if any(warning.code == "page_mismatch" for warning in page.warnings):
            whole = replace(whole, confidence=min(whole.confidence or 0.0, DOUBTFUL))
    else:
        is_page = answers[0].line and kind_for(context.options.digits, context) == "anything"
        whole = _page(answers, context) if is_page else answers[0].prediction
    if whole.error and page.source:
        whole = replace(whole, error=replace(whole.error, message=f"{page.source}: {whole.error.message}"))
    whole = replace(whole, source=page.source, warnings=[*page.warnings, *whole.warnings])
    return _doubted_once(whole, context)


def gather_documents(
    pages: Iterable[Prediction], numbers: Sequence[Sequence[int | None]], context: Context
) -> list[Prediction]:
    """One answer for each file, unless `pages="all"` asks for one for each page. `numbers` are each file's pages."""
    answers, remaining = [], iter(pages)
    for file in numbers:
        read = zip(islice(remaining, len(file)), file, strict=True)
        own = [replace(page, page=number) if number else page for page, number in read]
        answers += own if len(own) == 1 or context.options.pages == "all" else [_document(own, context)]
    return answers


def _form(answers: Sequence[Answer], context: Context) -> Prediction:
    fields = {
        str(name): replace(field, text="") if field.error else with_confidence_warning(field, context.options)
        for field, name, *_ in answers
    }
    return replace(_whole("form", "", fields, context), digits=[], labels=[], boxes=[], fields=fields)


def _page(answers: Sequence[Answer], context: Context) -> Prediction:
    """What is likelier a word than a number is left out. It stays in the confidence, and in the warnings."""
    judged = [_judged(each) for each in answers]
    is_kept = [each.number > 0.5 for each in judged]
    if not any(is_kept):
        is_kept[max(range(len(judged)), key=lambda at: (judged[at].number, answers[at].number))] = True
    kept = list(compress(judged, is_kept))
    whole = kept[0].prediction if len(kept) == 1 else _numbers(kept, context)
    if whole.confidence is None:
        return whole
    confidence, notices = whole.confidence, list(whole.warnings)
    for each in compress(judged, map(operator.not_, is_kept)):
        confidence *= 1 - each.number if each.line else each.prediction.confidence or 0.0
        notices += [notice for notice in each.prediction.warnings if notice in (CROSSED_OUT, SMALL_WRITING)]
        notices += [NOT_A_NUMBER] * (each.number > _MAYBE_A_NUMBER)
    return replace(whole, confidence=round(confidence, 6), warnings=list(dict.fromkeys(notices)))


def _judged(answer: Answer) -> Answer:
    """With the chance that it is a number, now that it has been read, and a confidence that allows for that."""
    prediction, seen = answer.prediction, min(answer.number, 0.999)
    if not prediction.digits or prediction.confidence is None:
        return answer._replace(number=seen if prediction.error else 0.0 if _is_struck(answer) else seen**2 / 2)
    # A word seldom reads well as digits. But print always does, also where it is part of a phrase.
    read = min(max(prediction.confidence, 0.02), 0.98)
    has_letters = any(warning.code == "not_a_digit" for warning in prediction.warnings)
    say = _LETTERS_SAY if has_letters else _READERS_SAY * math.log(read / (1 - read))
    odds = seen / (1 - seen) * math.exp(say * (1 - answer.printed) if say > 0 else say)
    number = odds / (1 + odds)
    if number < _CLEARLY_A_NUMBER:
        prediction = replace(prediction, confidence=round(prediction.confidence * number / _CLEARLY_A_NUMBER, 6))
    return answer._replace(prediction=prediction, number=number)


def _is_struck(answer: Answer) -> bool:
    return CROSSED_OUT in answer.prediction.warnings and not answer.prediction.digits


def _numbers(answers: Sequence[Answer], context: Context) -> Prediction:
    order = rows_of([each.line for each in answers if each.line])
    rows = [[_placed(answers[index].prediction, context) for index in row] for row in order]
    numbers = [number for row in rows for number in row]
    text = "\n".join("\t".join(number.text or "" for number in row) for row in rows)
    named = {f"number {place}": number for place, number in enumerate(numbers, 1)}
    return replace(_whole("page", text, named, context), numbers=numbers)


def _placed(number: Prediction, context: Context) -> Prediction:
    boxes = np.reshape(number.boxes, (-1, 4))
    if not len(boxes):
        return number
    corner, far_corner = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    return with_confidence_warning(
        replace(number, box=[*corner.tolist(), *(far_corner - corner).tolist()]), context.options
    )


def _document(pages: list[Prediction], context: Context) -> Prediction:
    if all(page.error for page in pages):
        return replace(pages[0], page=None, pages=pages)
    text = "\f".join(page.text or "" for page in pages)
    whole = _whole("document", text, {f"page {page.page}": page for page in pages}, context)
    return _doubted_once(replace(whole, source=pages[0].source, pages=pages), context)


def _doubted_once(whole: Prediction, context: Context) -> Prediction:
    doubted = any(warning.code == "low_confidence" for warning in whole.warnings)
    return whole if doubted else with_confidence_warning(whole, context.options)


def _whole(kind: Kind, text: str, parts: dict[str, Prediction], context: Context) -> Prediction:
    """It is right if all of its parts are. It repeats their warnings, and their errors as warnings, by name."""
    named: dict[Notice, list[str]] = {}
    for name, part in parts.items():
        for notice in [part.error] if part.error else part.warnings:
            named.setdefault(notice, []).append(name)
    answers = parts.values()
    return Prediction(
        kind=kind,
        text=text,
        digits=[digit for each in answers for digit in each.digits],
        labels=[label for each in answers for label in each.labels],
        boxes=[box for each in answers for box in each.boxes],
        confidence=round(math.prod(each.confidence or 0.0 for each in answers), 6),
        scores=np.max(
            [[0.0] * len(context.manifest.labels), *(each.scores for each in answers if each.scores)], 0
        ).tolist(),
        warnings=[
            Notice(notice.code, f"{name}: {notice.message}")
            for notice, names in named.items()
            for name in (["all"] if kind == "page" and len(names) == len(parts) else names)
        ],
        uncertainty=max(each.uncertainty or 0.0 for each in answers) if context.options.uncertainty else None,
    )
