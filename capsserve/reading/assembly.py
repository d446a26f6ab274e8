"""From the answers for fields to that for their page, and from pages to documents."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from ..images.notices import BLANK_PAGE
from ..prediction import Prediction
from .batches import Answer
from .context import Context, with_confidence_warning
from .field import FoundPage
from .form_answers import form_answer
from .kinds import kind_for
from .page_answers import page_answer
from .wholes import whole_of

_SURELY_BLANK = 0.99


def assemble(page: FoundPage, answers: Sequence[Answer], context: Context) -> Prediction:
    if page.error:
        return Prediction(page.source, error=page.error)
    if BLANK_PAGE in page.warnings:
        whole = replace(whole_of("empty", "", {}, context), confidence=_SURELY_BLANK)
    elif template := context.options.template:
        whole = form_answer(answers, template, any(each.code == "page_mismatch" for each in page.warnings), context)
    elif answers[0].line and kind_for(context.options.digits, context) == "anything":
        whole = page_answer(answers, context)
    else:
        whole = answers[0].choices[0]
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


def _document(pages: list[Prediction], context: Context) -> Prediction:
    if all(page.error for page in pages):
        return replace(pages[0], page=None, pages=pages)
    text = "\f".join(page.text or "" for page in pages)
    whole = whole_of("document", text, {f"page {page.page}": page for page in pages}, context)
    return _doubted_once(replace(whole, source=pages[0].source, pages=pages), context)


def _doubted_once(whole: Prediction, context: Context) -> Prediction:
    doubted = any(warning.code == "low_confidence" for warning in whole.warnings)
    return whole if doubted else with_confidence_warning(whole, context.options)
