"""From the rows of a label file to the pages and fields that they name."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from capsserve.images.decode import Decoded, Picture
from capsserve.images.notices import PictureError
from capsserve.images.pages import Page, paged_file
from capsserve.images.planes import window
from capsserve.images.settings import Limits
from capsserve.reading.regions import cut_fields
from capsserve.reading.template import Template

from .label_files import LabelledPicture

_RIM = 0.2  # Of a box's shorter side, since writing leaves its cell.


def by_page(labels: Sequence[LabelledPicture]) -> Iterator[tuple[Picture, list[LabelledPicture]]]:
    """Each page with its labels, so that a form is aligned once for all of its fields. A box is a page of its own."""
    for (path, number), of_page in groupby(labels, lambda label: (label.path, label.page)):
        paged, group = number and paged_file(path, Limits()), list(of_page)
        picture: Picture = Page(paged, number) if paged and number else path
        try:
            pixels = (page := Decoded(picture, Limits())).view(max(page.size)) if group[0].box else None
        except PictureError:  # It is reported when the picture is read.
            pixels = None
        if pixels is None:
            yield picture, group
            continue
        for label in group:
            x, y, width, height = label.box or page.region
            rim = round(_RIM * min(width, height))
            yield pixels[window((x - rim, y - rim, width + 2 * rim, height + 2 * rim))].copy(), [label]


def labelled_writing(
    labels: Sequence[LabelledPicture], template: Template | None
) -> Iterator[tuple[LabelledPicture, Decoded | PictureError]]:
    """The picture or the field of each label, or why there is none."""
    for picture, group in by_page(labels):
        try:
            page = Decoded(picture, Limits())
            shown: dict[str | None, Decoded] = {None: page}
            if template:
                cuts = zip(template.regions, cut_fields(page, template, Limits()), strict=True)
                shown = {region.name: Decoded(cut.pixels, Limits()) for region, cut in cuts if cut}
            absent = PictureError("region_outside", "lies outside the picture")
        except PictureError as error:
            shown, absent = {}, error
        yield from ((label, shown.get(label.field, absent)) for label in group)
