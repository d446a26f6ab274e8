"""The regions of a template, each a field of its own."""

from collections.abc import Iterator
from dataclasses import replace

from ..images.decode import Decoded
from ..images.notices import PictureError, unforeseen_errors
from .context import Context
from .field import Field, FoundPage, Frame
from .kinds import KINDS, kind_for
from .regions import Cut, cut_fields, shape_warnings
from .template import Region, Template


def open_form(decoded: Decoded, template: Template, source: str | None, context: Context) -> FoundPage:
    """The page is aligned now. Each field is searched when it is asked for: a small template can ask for minutes."""
    cuts, frame = cut_fields(decoded, template, context.options.limits), Frame.of(decoded)
    fields = (_field(region, cuts, frame, context) for region in template.regions)
    return FoundPage(source, fields, [*decoded.warnings, *shape_warnings(decoded, template)])


def _field(region: Region, cuts: Iterator[Cut | None], page: Frame, context: Context) -> Field:
    if context.manifest.reads_lines and isinstance(region.digits, int):  # A line reader takes a count as a length.
        region = replace(region, digits="row", length=region.digits)
    options = replace(context.options, digits=region.digits, template=None)
    field = Field(kind_for(region.digits, context), options, page, region=region)
    try:
        with unforeseen_errors():
            if (cut := next(cuts)) is None:
                raise PictureError(
                    "region_outside", "lies outside the picture, which is {}x{} pixels".format(*page.size)
                )
            field = replace(field, frame=Frame(page.size, cut.to_picture))
            [field] = KINDS[field.kind].find(Decoded(cut.pixels, options.limits), field, context)
            return field
    except PictureError as error:
        return replace(field, error=error.about("the region"))
