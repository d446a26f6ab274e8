"""From the answers for fields to that for their page, and from pages to documents."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ..images.notices import CROSSED_OUT, DOUBTFUL, NOT_A_NUMBER, SMALL_WRITING, Notice
from ..images.rows import rows_of
from ..prediction import Kind, Prediction
from .batches import Answer
from .context import Context, with_confidence_warning
from .field import FoundPage

# The chance of being a number that the finder must give a line, and one in which the reader has seen letters too.
_LIKELY, _BESIDE_LETTERS = 0.5, 0.85


def assemble(page: FoundPage, answers: Sequence[Answer], context: Context) -> Prediction:
    if page.error:
        return Prediction(page.source, error=page.error)
    if context.options.template:
        whole = _form(answers, context)
        if any(warning.code == "page_mismatch" for warning in page.warnings):
            whole = replace(whole, confidence=min(whole.confidence or 0.0, DOUBTFUL))
    else:
        whole = answers[0].prediction if len(answers) == 1 else _page(answers, context)
    if whole.error and page.source:
        whole = replace(whole, error=replace(whole.error, message=f"{page.source}: {whole.error.message}"))
    whole = replace(whole, source=page.source, warnings=[*page.warnings, *whole.warnings])
    doubted = any(warning.code == "low_confidence" for warning in whole.warnings)
    return whole if doubted else with_confidence_warning(whole, context.options)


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
        for field, name, _, _ in answers
    }
    return replace(_whole("form", "", fields, context), digits=[], labels=[], boxes=[], fields=fields)


def _page(answers: Sequence[Answer], context: Context) -> Prediction:
    """What is likelier a word than a number is left out. It stays in the confidence, and in the warnings."""
    kept = [each for each in answers if _is_number(each)]
    kept = kept or [max(answers, key=lambda each: (bool(each.prediction.digits), each.number))]
    whole = kept[0].prediction if len(kept) == 1 else _numbers(kept, context)
    if whole.confidence is None:
        return whole
    chosen = set(map(id, kept))
    dropped = [each for each in answers if id(each) not in chosen]
    confidence = whole.confidence * math.prod(1 - each.number / 2 for each in dropped if not _is_struck(each))
    notices = [
        notice for each in dropped for notice in each.prediction.warnings if notice in (CROSSED_OUT, SMALL_WRITING)
    ]
    notices += [NOT_A_NUMBER] * any(each.number > _LIKELY and not _is_struck(each) for each in dropped)
    confidence = min(confidence, DOUBTFUL if SMALL_WRITING in notices else 1)
    return replace(whole, confidence=round(confidence, 6), warnings=list(dict.fromkeys([*whole.warnings, *notices])))


def _is_number(answer: Answer) -> bool:
    prediction = answer.prediction
    has_letters = any(warning.code == "not_a_digit" for warning in prediction.warnings)
    return bool(prediction.digits or prediction.error) and answer.number > (_BESIDE_LETTERS if has_letters else _LIKELY)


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
    return replace(whole, source=pages[0].source, pages=pages)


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
