"""Read the regions of a template, each as a field of its own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from capsserve.bundle.manifest import Manifest
from capsserve.images.decode import Decoded
from capsserve.images.notices import DOUBTFUL, Notice, PictureError
from capsserve.images.planes import Array, Box, place
from capsserve.images.prepare import Prepared, prepare
from capsserve.images.tiles import Finder
from capsserve.prediction import Prediction

from .context import Context, confidence_warnings
from .digit import read_digits
from .number import PreparedLine, prepare_line, read_number
from .options import ReadOptions, is_line_mode
from .steps import Steps, together
from .template import Region, Template

_FIELD_HEIGHT = 120  # A large page is decoded finely enough to give its lowest field this many pixels.
_FINEST_PAGE = 2400  # But at no more than about this longer side.

_Field = Prepared | PreparedLine | Notice  # A notice says why the field cannot be read.


@dataclass(frozen=True)
class PreparedForm:
    source: str | None
    fields: tuple[tuple[Region, _Field], ...]
    warnings: tuple[Notice, ...]


def prepare_form(
    decoded: Decoded, template: Template, manifest: Manifest, options: ReadOptions, finder: Finder, source: str | None
) -> PreparedForm:
    def field(region: Region, pixels: Array, where: Box) -> _Field:
        if not pixels.size:
            message = "the region lies outside the picture, which is {}x{} pixels".format(*decoded.region[2:])
            return Notice("region_outside", message)
        if is_line_mode(region.digits) or manifest.reads_lines:
            try:
                return replace(prepare_line(Decoded(pixels, options.limits), finder, None), region=where)
            except PictureError as error:
                return error.about(None)
        digit = prepare(pixels, manifest.input_size, manifest.preparation, finder, limits=options.limits)
        return digit.error or replace(digit, box=place(digit.box, (pixels.shape[1], len(pixels)), where))

    page = template.page_size or decoded.region[2:]
    cuts = _cut_fields(decoded, [place(region.box, page, decoded.region) for region in template.regions])
    fields = tuple((region, field(region, *cut)) for region, cut in zip(template.regions, cuts, strict=True))
    return PreparedForm(source, fields, tuple(decoded.warnings))


def _cut_fields(decoded: Decoded, boxes: Sequence[Box]) -> Iterator[tuple[Array, Box]]:
    """For each box, the pixels of its part that lies in the picture, and the region that they cover."""
    _, _, page_width, page_height = decoded.region
    scale = _FIELD_HEIGHT / min(box[3] for box in boxes)
    page = decoded.view(max(1, min(_FINEST_PAGE, round(scale * max(decoded.size)))))
    across, down = page.shape[1] / page_width, len(page) / page_height
    for x, y, width, height in boxes:
        left, top = max(0, int(x * across)), max(0, int(y * down))
        pixels = page[top : math.ceil((y + height) * down), left : math.ceil((x + width) * across)]
        left, top = int(left / across), int(top / down)
        columns, rows = round(pixels.shape[1] / across), round(len(pixels) / down)
        yield pixels, (left, top, min(columns, page_width - left), min(rows, page_height - top))


def read_form(form: PreparedForm, context: Context) -> Steps[Prediction]:
    answers = yield from together([_read_field(region, field, context) for region, field in form.fields])
    fields = {region.name: answer for (region, _), answer in zip(form.fields, answers, strict=True)}
    confidence = round(math.prod(field.confidence or 0.0 for field in answers), 6)
    notices = [
        Notice(notice.code, f"{name}: {notice.message}")
        for name, field in fields.items()
        for notice in ([field.error] if field.error else field.warnings)
    ]
    if all(notice.code != "low_confidence" for notice in notices):
        notices += confidence_warnings(confidence, context.options)
    scores = [[0.0] * len(context.manifest.labels), *(field.scores for field in answers if field.scores)]
    return Prediction(
        source=form.source,
        confidence=confidence,
        scores=np.max(scores, axis=0).tolist(),
        warnings=[*form.warnings, *notices],
        fields=fields,
        uncertainty=max(field.uncertainty or 0.0 for field in answers) if context.options.uncertainty else None,
    )


def _read_field(region: Region, field: _Field, context: Context) -> Steps[Prediction]:
    if isinstance(field, Notice):
        return Prediction(error=field, text="")
    length, digits = region.length, region.digits
    if isinstance(field, PreparedLine) and not is_line_mode(digits):  # A line reader takes a count as a row's length.
        length, digits = digits if isinstance(digits, int) else length, "row"
    context = replace(context, options=replace(context.options, digits=digits, template=None))
    if isinstance(field, PreparedLine):
        answer = yield from read_number(field, context, length)
    else:
        [answer] = yield from read_digits([field], context)
    answer = replace(answer, text=answer.text or "".join(answer.labels))
    if answer.confidence is None or length in (None, len(answer.digits)):
        return answer
    notice = Notice("wrong_length", f"{len(answer.digits)} digits were found where {length} were expected")
    confidence = min(answer.confidence, DOUBTFUL)
    warnings = [warning for warning in answer.warnings if warning.code != "low_confidence"]
    warnings += [notice, *confidence_warnings(confidence, context.options)]
    return replace(answer, confidence=confidence, warnings=warnings)
