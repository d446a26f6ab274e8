"""From a file to the pages that are to be read."""

import os
from typing import NamedTuple

from ..images.decode import Picture
from ..images.notices import PictureError
from ..images.pages import split_pages
from .options import ReadOptions


class Source(NamedTuple):
    """One page, which has not been opened yet."""

    picture: Picture | PictureError  # Or why there is none.
    name: str | None = None
    page: int | None = None  # From 1, where the answer is to say it.

    def opened(self) -> Picture:
        if isinstance(self.picture, PictureError):
            raise self.picture
        return self.picture


def pages_of(picture: Picture | PictureError, options: ReadOptions, name: str | None = None) -> list[Source]:
    """Never empty: a file that cannot be split is one source, with its error."""
    if name is None and isinstance(picture, str | os.PathLike):
        name = os.fsdecode(picture)
    if options.pages == "first" or isinstance(picture, PictureError):
        return [Source(picture, name)]
    try:
        pages: list[Picture] = [*split_pages(picture, options.limits)] or [picture]
    except PictureError as error:
        return [Source(error, name)]
    numbered = len(pages) > 1 or options.pages == "all"
    return [Source(page, name, number if numbered else None) for number, page in enumerate(pages, 1)]
