"""Put what a person has checked into a page's answer."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from capsserve.reading.numerals import as_plain
from capsserve.reading.tables.formats import Column
from capsserve.reading.template import Region, Template
from capsserve.reading.values import AmbiguousError, parse_value

from .items import Item, PageItems, Record, holds, items_of

_CHECKED = {"code": "checked", "message": "a person has checked or corrected it"}
_MISMATCH = "sum_mismatch"


class Correction(NamedTuple):
    field: str
    box: list[int] | None  # Of a cell or a number. Its place in a table may change when the page is read again.
    text: str


def find_item(page: PageItems, field: str, box: list[int] | None) -> Item | None:
    own = [item for item in page.items if item.field == field]
    if box is None:
        return next((item for item in own if not item.place), None)
    near = [item for item in own if item.box and holds(item.box, box)]
    return min(near, key=lambda item: math.dist(item.box or box, box), default=None)


def correct(
    record: Record, corrections: Iterable[Correction], template: Template | None, labels: Sequence[str]
) -> None:
    """Changes the record."""
    page, regions = items_of(record, template), {each.name: each for each in template.regions} if template else {}
    for field, box, text in corrections:
        if (item := find_item(page, field, box)) is None:
            record["warnings"].append(
                {"code": "lost_correction", "message": f"{text!r} was typed for writing that is no longer found"}
            )
        elif item.is_cell:
            _correct_cell(item, text, page, labels)
        else:
            _rewrite(item.answer, text, labels)
            _revalue(item.answer, regions.get(field))
    for cells in ([page.items[index] for index in indices] for indices in page.sums):
        *addends, total = (
            Decimal(str(item.answer.get("value") or Column(".,").addend(item.text) or 0)) for item in cells
        )
        if sum(addends) == total:
            for item in cells:
                item.answer["warnings"] = [each for each in item.answer["warnings"] if each["code"] != _MISMATCH]
    for whole in {id(item.whole): item.whole for item in page.items}.values():
        if whole.get("numbers"):
            _gather_numbers(whole)
    if "fields" in record:
        own = [each for each in record["warnings"] if each["message"].partition(": ")[0] not in record["fields"]]
        _gather(record, record["fields"], [each for each in own if each["code"] != "low_confidence"])


def _rewrite(answer: Record, text: str, labels: Sequence[str]) -> None:
    answer |= {"confidence": 1.0, "warnings": [_CHECKED], "error": None}
    if text == answer.get("text"):
        return
    own = [character for character in text if character in labels and character.isdigit()]
    answer |= {"text": text, "labels": own, "digits": [labels.index(each) for each in own]}
    answer["boxes"] = answer["boxes"] if len(own) == len(answer["boxes"]) else []
    answer["kind"] = answer["kind"] if answer["kind"] == "checkbox" else "number" if text else "empty"
    if "digit_confidences" in answer:
        answer["digit_confidences"] = [1.0] * len(own)


def _revalue(answer: Record, region: Region | None) -> None:
    if region is None:
        return
    answer["value"] = bool(answer["text"]) if region.type == "checkbox" else None
    try:
        if region.has_value and answer["text"]:
            answer["value"] = parse_value(answer["text"], region)
    except ValueError as error:
        code = "ambiguous_value" if isinstance(error, AmbiguousError) else "invalid_value"
        answer["warnings"] = [_CHECKED, {"code": code, "message": f"{answer['text']} {error}"}]


def _correct_cell(item: Item, text: str, page: PageItems, labels: Sequence[str]) -> None:
    """The page's number that stands in the cell changes with it."""
    cell, whole = item.answer, item.whole
    table, _, column = item.place.split(", ")
    others = [
        each.text
        for each in page.items
        if each.whole is whole and each.place.startswith(f"{table},") and each.place.endswith(column)
    ]
    value = Column.of([*others, text]).value(text)
    still_words = [each for each in cell["warnings"] if each["code"] == "not_a_number" and not (text or cell["text"])]
    number = next(
        (
            each
            for each in whole.get("numbers") or [whole]
            if each["boxes"] and holds(cell["box"], each.get("box") or each["boxes"][0])
        ),
        None,
    )
    cell |= {
        "text": text,
        "value": None if value is None else as_plain(value),
        "confidence": 1.0,
        "warnings": [*still_words, _CHECKED],
    }
    if number is None and text and whole.get("numbers"):
        whole["numbers"].append(number := whole["numbers"][-1] | {"box": cell["box"], "boxes": [], "text": ""})
        whole["text"] += "\n"
    if number is not None:
        _rewrite(number, text, labels)


def _gather_numbers(page: Record) -> None:
    numbers = page["numbers"]
    gaps = [*re.findall("[\t\n]", page["text"]), ""]
    page["text"] = "".join(number["text"] + gap for number, gap in zip(numbers, gaps, strict=False))
    page |= {key: [each for number in numbers for each in number[key]] for key in ("digits", "labels", "boxes")}
    own = [
        each
        for each in page["warnings"]
        if not re.match(r"(all|number \d+): ", each["message"]) and each["code"] != "low_confidence"
    ]
    _gather(page, {f"number {place}": number for place, number in enumerate(numbers, 1)}, own)


def _gather(whole: Record, parts: dict[str, Record], own_warnings: list[Record]) -> None:
    whole["confidence"] = round(math.prod(each["confidence"] or 0.0 for each in parts.values()), 6)
    whole["warnings"] = own_warnings + [
        {"code": notice["code"], "message": f"{name}: {notice['message']}"}
        for name, part in parts.items()
        for notice in ([part["error"]] if part["error"] else part["warnings"])
    ]
