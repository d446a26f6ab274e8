"""From the rows of a label file to the pages and fields that they name."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from capsserve.images.decode import Decoded, Picture
from capsserve.images.notices import PictureError
from capsserve.images.pages import Page, paged_file
from capsserve.images.settings import Limits
from capsserve.reading.regions import cut_fields
from capsserve.reading.template import Template

from .label_files import LabelledPicture


def by_page(labels: Sequence[LabelledPicture]) -> list[tuple[Picture, list[LabelledPicture]]]:
    """Each page with its labels, so that a form is aligned once for all of its fields."""
    pages: list[tuple[Picture, list[LabelledPicture]]] = []
    for (path, number), group in groupby(labels, lambda label: (label.path, label.page)):
        paged = number and paged_file(path, Limits())
        pages.append((Page(paged, number) if paged and number else path, list(group)))
    return pages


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
