"""What runs inside a decoding process: fetch files, and find their fields."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import cv2

from capsserve.bundle.manifest import Manifest
from capsserve.images.notices import PictureError, hide_pillows_size_warning
from capsserve.images.pages import Page, is_pdf, paged_file
from capsserve.images.settings import Limits
from capsserve.images.tiles import Finder
from capsserve.reading.context import Context
from capsserve.reading.field import FoundPage
from capsserve.reading.options import ReadOptions
from capsserve.reading.pipeline import find_fields
from capsserve.reading.sources import Source, pages_of

from . import s3
from .entries import STORAGE_FAILURE, Entry, as_text, file_and_page
from .listing import locate

_Fetched = str | bytes | Page | PictureError


def search_entries(
    root: str, manifest: Manifest, options: ReadOptions, finder: Finder, entries: Sequence[Entry]
) -> list[FoundPage]:
    cv2.setNumThreads(0)  # There is a process for each core already.
    hide_pillows_size_warning()
    context, pages = Context(manifest, options, finder), []
    for entry, picture in zip(entries, fetch(root, entries, options.limits), strict=True):
        page = find_fields(Source(picture, entry.source), context)
        pages.append(replace(page, fields=list(page.fields)))
    return pages


def number_pages(root: str, options: ReadOptions, entries: Sequence[Entry]) -> list[list[int] | Entry]:
    """The pages of each file that get a row, with none where it is one picture; or the entry with its problem."""

    def numbers(entry: Entry, picture: _Fetched) -> list[int] | Entry:
        try:
            file = paged_file(picture, options.limits)
        except PictureError as too_large:
            file, picture = None, too_large
        # The pages of a PDF always have their numbers, so that its rows are the same however long it grows.
        sources = pages_of(picture, replace(options, pages="all") if file and is_pdf(file) else options)
        if isinstance(error := sources[0].picture, PictureError):  # Were it read later, it would be as one page.
            return entry._replace(problem=str(error), error_code=error.code)
        return [source.page for source in sources if source.page]

    return list(map(numbers, entries, fetch(root, entries, options.limits)))


def fetch(root: str, entries: Sequence[Entry], limits: Limits) -> Iterator[_Fetched]:
    """A local file's path, an object's bytes or a page of either; or why there is none."""
    files = [list(pages) for _, pages in groupby(entries, lambda entry: file_and_page(entry.path)[0])]
    locations = [locate(root, file_and_page(first.path)[0]) for first, *_ in files]
    # One byte past the limit is enough for the picture to be refused as too large.
    objects = s3.read_many([location for location in locations if s3.is_url(location)], limits.max_bytes + 1)
    for pages, location in zip(files, locations, strict=True):
        file = _downloaded(next(objects)) if s3.is_url(location) else location
        for entry in pages:
            if entry.problem:
                yield PictureError(entry.error_code, as_text(entry.problem))
            elif (number := file_and_page(entry.path)[1]) and (paged := paged_file(file, limits)):
                yield Page(paged, number)
            else:
                yield file


def _downloaded(content: bytes | OSError | ValueError) -> bytes | PictureError:
    if isinstance(content, FileNotFoundError):
        return PictureError("file_not_found", "does not exist")
    if isinstance(content, Exception):
        failure = STORAGE_FAILURE if isinstance(content, OSError) else "cannot be read"
        return PictureError("unreadable_file", f"{failure}: {as_text(' '.join(str(content).split()))}")
    return content
