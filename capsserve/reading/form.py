"""Read the regions of a template, each as a field of its own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from capsserve.images.boxes import box_around, mapped_corners
from capsserve.images.decode import Decoded
from capsserve.images.notices import DOUBTFUL, Notice, PictureError
from capsserve.images.planes import Array
from capsserve.images.prepare import Prepared, prepare
from capsserve.images.tiles import Finder
from capsserve.prediction import Prediction

from .context import Context, confidence_warnings
from .digit import read_digits
from .fields import Cut, cut_fields, shape_warnings
from .number import PreparedLine, prepare_line, read_number
from .options import ReadOptions, is_line_mode
from .steps import Steps, together
from .template import Region, Template
from .traits import Traits
from .transcript import Prior
from .values import fits, parse_value

# The weights of readings that a region does not expect. Writing seldom has the wrong length, but often breaks a type.
_OTHER_LENGTH, _OTHER_TYPE = 1e-3, 0.05


class PreparedField(NamedTuple):
    region: Region
    content: Prepared | PreparedLine | Notice  # A notice says why the field cannot be read.
    to_picture: Array | None = None  # From the field's pixels.


@dataclass(frozen=True)
class PreparedForm:
    source: str | None
    size: tuple[int, int]
    fields: tuple[PreparedField, ...]
    warnings: tuple[Notice, ...]


def open_form(
    decoded: Decoded, template: Template, manifest: Traits, options: ReadOptions, finder: Finder, source: str | None
) -> tuple[PreparedForm, Iterator[PreparedField]]:
    """The aligned page without its fields, and the fields, each of which is prepared when it is asked for."""
    size = decoded.region[2:]

    def field(region: Region, cut: Cut | None) -> PreparedField:
        if cut is None:
            message = "the region lies outside the picture, which is {}x{} pixels".format(*size)
            return PreparedField(region, Notice("region_outside", message))
        if is_line_mode(region.digits) or manifest.reads_lines:
            try:
                return PreparedField(
                    region, prepare_line(Decoded(cut.pixels, options.limits), finder, None), cut.to_picture
                )
            except PictureError as error:
                return PreparedField(region, error.about(None))
        digit = prepare(cut.pixels, manifest.input_size, manifest.preparation, finder, limits=options.limits)
        return PreparedField(region, digit.error or digit, cut.to_picture)

    fields = map(field, template.regions, cut_fields(decoded, template, options.limits))
    return PreparedForm(source, size, (), (*decoded.warnings, *shape_warnings(decoded, template))), fields


def read_form(form: PreparedForm, context: Context) -> Steps[Prediction]:
    return form_prediction(form, (yield from read_fields(form.fields, form.size, context)), context)


def read_fields(
    fields: Sequence[PreparedField], page_size: tuple[int, int], context: Context
) -> Steps[dict[str, Prediction]]:
    answers = yield from together([_read_field(field, page_size, context) for field in fields])
    return {field.region.name: answer for field, answer in zip(fields, answers, strict=True)}


def form_prediction(form: PreparedForm, fields: dict[str, Prediction], context: Context) -> Prediction:
    answers = fields.values()
    confidence = round(math.prod(field.confidence or 0.0 for field in answers), 6)
    if any(warning.code == "page_mismatch" for warning in form.warnings):
        confidence = min(confidence, DOUBTFUL)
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


def _read_field(field: PreparedField, page_size: tuple[int, int], context: Context) -> Steps[Prediction]:
    region, content, to_picture = field
    if isinstance(content, Notice):
        return Prediction(error=content, text="")
    assert to_picture is not None
    if isinstance(content, PreparedLine) and not is_line_mode(
        region.digits
    ):  # A line reader takes a count as a length.
        length = region.digits if isinstance(region.digits, int) else region.length
        region = replace(region, digits="row", length=length)
    context = replace(context, options=replace(context.options, digits=region.digits, template=None))
    if isinstance(content, PreparedLine):
        answer = yield from read_number(content, context, _prior(region))
    else:
        [answer] = yield from read_digits([content], context)
    boxes = [list(box_around(mapped_corners(box, to_picture), page_size)) for box in answer.boxes]
    return _checked(replace(answer, text=answer.text or "".join(answer.labels), boxes=boxes), region, context.options)


def _prior(region: Region) -> Prior | None:
    def weight(text: str) -> float:
        expected = region.length in (None, sum(map(str.isdigit, text)))
        return (1 if expected else _OTHER_LENGTH) * (
            _OTHER_TYPE if region.type and text and not fits(text, region) else 1
        )

    return weight if region.length or region.type else None


def _checked(answer: Prediction, region: Region, options: ReadOptions) -> Prediction:
    """With its value, or with a warning for each way in which it is not what the region expects."""
    if answer.confidence is None:
        return answer
    notices = []
    if region.length not in (None, len(answer.digits)):
        notices.append(
            Notice("wrong_length", f"{len(answer.digits)} digits were found where {region.length} were expected")
        )
    if region.type and answer.text:
        try:
            answer = replace(answer, value=parse_value(answer.text, region))
        except ValueError as error:
            notices.append(Notice("invalid_value", f"{answer.text} {error}"))
    if not notices:
        return answer
    confidence = min(answer.confidence or 0.0, DOUBTFUL)
    warnings = [warning for warning in answer.warnings if warning.code != "low_confidence"]
    return replace(
        answer, confidence=confidence, warnings=[*warnings, *notices, *confidence_warnings(confidence, options)]
    )
