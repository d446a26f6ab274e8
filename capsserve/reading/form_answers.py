"""The answer for a form: one for each region, with its value, and checked against the template's sums."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from ..images.notices import DOUBTFUL, SURE, UNLIKE_A_NUMBER
from ..prediction import Prediction
from .batches import Answer
from .choices import Choices, chances_of, doubted, with_chances
from .context import Context, with_confidence_warning
from .judging import field_choices
from .page_answers import page_answer
from .sums import Term, adding_up, flagged, holds, is_open
from .template import Check, Region, Template
from .values import checked, parse_number
from .wholes import whole_of


def form_answer(answers: Sequence[Answer], template: Template, is_doubtful: bool, context: Context) -> Prediction:
    """`is_doubtful` says that it may be another page than the template's."""
    lines: dict[str, list[Answer]] = defaultdict(list)
    regions: dict[str, Region] = {}
    for answer in answers:
        assert answer.region is not None
        lines[answer.region.name].append(answer)
        regions[answer.region.name] = answer.region
    choices = {name: _choices(lines[name], regions[name], context) for name in template.field_names}
    _add_up(choices, template.checks, regions)
    fields = {}
    for name, (field, *_) in choices.items():
        field = (
            replace(field, text="") if field.error else replace(checked(field, regions[name]), box=lines[name][0].box)
        )
        if is_doubtful and field.confidence:
            field = replace(field, confidence=min(field.confidence, DOUBTFUL))
        fields[name] = field if field.numbers else with_confidence_warning(field, context.options)
    return replace(whole_of("form", "", fields, context), digits=[], labels=[], boxes=[], fields=fields)


def _choices(lines: Sequence[Answer], region: Region, context: Context) -> Choices:
    if region.type == "table":
        page = page_answer(lines, context) if lines[0].line else lines[0].choices[0]
        return [page if page.error else replace(page, tables=page.tables or [])]
    chosen, choices = field_choices(lines)
    if choices[0].text and lines[chosen].line and lines[chosen].number < 0.5 and (choices[0].confidence or 0) < SURE:
        choices = [doubted(choices[0], UNLIKE_A_NUMBER)]
    if region.decimals and (value := _value(region, choices[0].text or "")) is not None:
        # Whether its point was seen makes no difference.
        chances, is_same = chances_of(choices), [_value(region, each.text or "") == value for each in choices]
        pooled = sum(chance for chance, same in zip(chances, is_same, strict=True) if same)
        return with_chances(
            choices, [pooled, *(chance * (not same) for chance, same in zip(chances[1:], is_same[1:], strict=True))]
        )
    return choices


def _add_up(choices: dict[str, Choices], checks: Sequence[Check], regions: dict[str, Region]) -> None:
    def terms(check: Check) -> list[Term]:
        return [Term(choices[name], functools.partial(_value, regions[name])) for name in check.names]

    checks = [check for check in checks if not is_open(terms(check))]
    for check in checks:
        if settled := adding_up(terms(check)):
            choices.update(zip(check.names, settled, strict=True))
    for check in [check for check in checks if not holds(terms(check))]:
        choices.update(zip(check.names, flagged(terms(check)), strict=True))


def _value(region: Region, text: str) -> Decimal | None:
    try:
        return parse_number(text, region)
    except ValueError:
        return None
