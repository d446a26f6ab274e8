"""The regions of a template as fields. Writing belongs to a field, and the field's box does not cut it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..images.added_ink import added_ink, has_strokes
from ..images.combs import has_gap
from ..images.decode import Decoded
from ..images.fields import FieldSearch, find_in_fields
from ..images.notices import (
    BLANK_PAGE,
    CUT_OFF,
    GAP,
    MORE_INK,
    NO_DIGIT_IN_WRITING,
    UNCLEAR_OWNER,
    PictureError,
    unforeseen_errors,
)
from ..images.pixels import grey_of
from ..images.planes import Array, Box, window
from ..images.search import find_line, is_blank
from .context import Context
from .field import Field, FoundPage, Frame
from .kinds import KINDS, kind_for
from .regions import Sheet, lay_out
from .template import Region, Template

_BESIDE, _OVER = 1.1, 0.55  # How far writing may leave its box, in the box's shorter side.


def open_form(decoded: Decoded, template: Template, source: str | None, context: Context) -> FoundPage:
    """The page is aligned now. Its fields are searched as they are asked for: a small template can ask for minutes."""
    try:
        sheet = lay_out(decoded, template, context.options.limits, context.finder)
    except PictureError as error:
        if error.code == "page_mismatch" and is_blank(decoded, context.finder):
            return FoundPage(source, (), [*decoded.warnings, BLANK_PAGE])
        raise
    return FoundPage(source, _fields(sheet, template, context), [*decoded.warnings, *sheet.warnings])


def _fields(sheet: Sheet, template: Template, context: Context) -> Iterator[Field]:
    summed = {name for check in template.checks for name in check.names}
    fields = {
        index: replace(_field(region, sheet, index, context), is_weighed=region.name in summed or bool(region.decimals))
        for index, region in enumerate(template.regions)
    }
    numbers = [index for index, field in fields.items() if field.kind == "number" and not field.error]
    yield from (field for field in fields.values() if field.error)
    others = [[index] for index, field in fields.items() if field.kind != "number" and not field.error]
    for group in [*_groups(numbers, sheet), *others]:
        own = {index: fields[index] for index in group}
        try:
            with unforeseen_errors():
                found = (
                    _numbers(own, sheet, context)
                    if own[group[0]].kind == "number"
                    else _alone(group[0], own[group[0]], sheet, context)
                )
        except PictureError as error:
            found = [replace(field, error=error.about("the region")) for field in own.values()]
        yield from found


def _field(region: Region, sheet: Sheet, index: int, context: Context) -> Field:
    if context.manifest.reads_lines and isinstance(region.digits, int):  # A line reader takes a count as a length.
        region = replace(region, digits="row", length=region.digits)
    options = replace(context.options, digits=region.digits, template=None)
    kind = region.type if region.type in KINDS else kind_for(region.digits, context)
    field = Field(str(kind), options, Frame(sheet.picture_size, np.eye(3)), region=region, may_turn=sheet.form is None)
    if sheet.is_outside(index):
        cause = "lies outside the picture, which is {}x{} pixels".format(*sheet.picture_size)
        return replace(field, error=PictureError("region_outside", cause).about("the region"))
    return replace(field, box=sheet.in_picture(index), notices=(CUT_OFF,) * sheet.is_cut_off(index))


def _alone(index: int, field: Field, sheet: Sheet, context: Context) -> list[Field]:
    box = sheet.boxes[index]
    cut = sheet.cut(_grown(box, 0.03, 0.03) if field.kind == "table" else box)
    blank = sheet.blank(index) if field.kind == "checkbox" else None
    field = replace(field, frame=cut.frame, blank=blank)
    return KINDS[field.kind].find(Decoded(cut.pixels, field.options.limits), field, context)


def _grown(box: Box, beside: float = _BESIDE, over: float = _OVER) -> Box:
    x, y, width, height = box
    across, down = (round(share * min(width, height)) for share in (beside, over))
    return x - across, y - down, width + 2 * across, height + 2 * down


def _groups(regions: Sequence[int], sheet: Sheet) -> list[list[int]]:
    """Those whose writing may meet are searched together."""
    edges = np.cumsum(np.reshape([_grown(sheet.boxes[index]) for index in regions], (-1, 2, 2)), axis=1)
    group = np.arange(len(regions))
    for one, (start, end) in enumerate(edges):
        group[np.isin(group, group[((edges[:, 0] < end) & (start < edges[:, 1])).all(axis=1)])] = group[one]
    return [
        [regions[place] for place in np.flatnonzero(group == each).tolist()] for each in dict.fromkeys(group.tolist())
    ]


def _numbers(fields: dict[int, Field], sheet: Sheet, context: Context) -> list[Field]:
    edges = np.cumsum(np.reshape([_grown(sheet.boxes[index]) for index in fields], (-1, 2, 2)), axis=1)
    start, end = edges[:, 0].min(axis=0), edges[:, 1].max(axis=0)
    left, top, _, _ = area = sheet.within((*start.tolist(), *(end - start).tolist()))
    cut, boxes = sheet.cut(area), [sheet.within(box) for box in _with_neighbours(list(fields), area, sheet)]
    boxes = [(x - left, y - top, width, height) for x, y, width, height in boxes]
    searches, lines = find_in_fields(Decoded(cut.pixels, context.options.limits), boxes, context.finder)
    grey, found = grey_of(cut.pixels), []
    for (index, field), box, search in zip(fields.items(), boxes, searches, strict=False):
        field = replace(field, frame=cut.frame)
        pixels, blank = grey[window(box)], sheet.blank(index)
        has_more = blank is not None and _has_new_ink(pixels, blank, box, lines)
        if has_more and not search.lines:
            found.append(_searched_closely(index, field, sheet, context))
            continue
        gap = bool(search.lines) and has_gap(
            pixels, blank, field.region is not None and field.region.type in ("decimal", "date")
        )
        found += _holding(replace(field, notices=(*field.notices, *[GAP] * gap, *[MORE_INK] * has_more)), search)
    return found


def _with_neighbours(regions: list[int], area: Box, sheet: Sheet) -> list[Box]:
    """Their boxes, and then those of the regions beside them, which have a claim to their own writing."""
    own, taken = [sheet.boxes[index] for index in regions], set(regions)
    beside = [box for index, box in enumerate(sheet.boxes) if _shared(box, area) and index not in taken]
    return [*own, *(box for box in beside if all(_shared(box, each) < 0.5 for each in own))]


def _shared(one: Box, other: Box) -> float:
    """As a share of the smaller."""
    width, height = (
        max(0, min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]) - max(one[axis], other[axis]))
        for axis in (0, 1)
    )
    return width * height / max(1, min(one[2] * one[3], other[2] * other[3]))


def _holding(field: Field, search: FieldSearch) -> list[Field]:
    notices = (*field.notices, *[UNCLEAR_OWNER] * search.is_disputed)
    field = replace(field, presence=search.presence, missed=search.missed, unread=search.unread, notices=notices)
    return [replace(field, found=line, presence=line.presence) for line in search.lines] or [field]


def _has_new_ink(pixels: Array, blank: Array, box: Box, lines: Sequence[Box]) -> bool:
    """Beside the lines that were found, which may reach in from other fields."""
    ink = added_ink(pixels, blank)
    scale = len(ink) / box[3]
    for x, y, width, height in lines:
        if x < box[0] + box[2] and box[0] < x + width and y < box[1] + box[3] and box[1] < y + height:
            left, top, across, down = (round(scale * each) for each in (x - box[0], y - box[1], width, height))
            ink[window((left, top, across, down))] = 0
    return has_strokes(ink)


def _searched_closely(index: int, field: Field, sheet: Sheet, context: Context) -> Field:
    """A field that has ink in it is never surely empty."""
    cut = sheet.cut(sheet.boxes[index])
    search = find_line(Decoded(cut.pixels, context.options.limits), context.finder)
    notices = (*field.notices, *[NO_DIGIT_IN_WRITING] * (not search.lines))
    return replace(field.holding(search), frame=cut.frame, notices=notices)
