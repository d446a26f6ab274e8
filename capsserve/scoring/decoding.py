"""What runs inside a decoding process: fetch files, and make model inputs of them."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import cv2

from capsserve.bundle.manifest import Manifest
from capsserve.images import prepare
from capsserve.images.notices import Notice, PictureError, hide_pillows_size_warning
from capsserve.images.pages import Page, is_pdf, paged_file, split_pages
from capsserve.images.settings import Limits
from capsserve.model import prepare_picture
from capsserve.reading.modes import PreparedPicture
from capsserve.reading.options import ReadOptions

from . import s3
from .entries import STORAGE_FAILURE, Entry, as_text, file_and_page
from .listing import locate

_Fetched = str | bytes | Page | PictureError


def prepare_entries(
    root: str, manifest: Manifest, options: ReadOptions, precision: str, entries: Sequence[Entry]
) -> list[PreparedPicture]:
    cv2.setNumThreads(0)  # There is a process for each core already.
    hide_pillows_size_warning()
    return [
        failed(entry, picture.code, str(picture), manifest)
        if isinstance(picture, PictureError)
        else prepare_picture(picture, manifest, options, entry.source, precision)
        for entry, picture in zip(entries, fetch(root, entries, options.limits), strict=True)
    ]


def failed(entry: Entry, code: str, cause: str, manifest: Manifest) -> PreparedPicture:
    error = Notice(code, f"{entry.source} {as_text(cause)}")
    return prepare.failed(entry.source, error, manifest.input_size)


def count_file_pages(root: str, options: ReadOptions, entries: Sequence[Entry]) -> list[int | Entry]:
    """How many pages of each file are read, with 0 where it is read as one picture; or the entry with its problem."""

    def count(entry: Entry, picture: _Fetched) -> int | Entry:
        try:
            if isinstance(picture, PictureError):  # Were it to be read later, it would be as a single page.
                raise picture
            file = paged_file(picture, options.limits)
            return len(split_pages(file, options.limits)) if file and (options.all_pages or is_pdf(file)) else 0
        except PictureError as error:
            return entry._replace(problem=str(error), error_code=error.code)

    return list(map(count, entries, fetch(root, entries, options.limits)))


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
                yield PictureError(entry.error_code, entry.problem)
            elif (number := file_and_page(entry.path)[1]) and (paged := paged_file(file, limits)):
                yield Page(paged, number)
            else:
                yield file


def _downloaded(content: bytes | OSError | ValueError) -> bytes | PictureError:
    if isinstance(content, FileNotFoundError):
        return PictureError("file_not_found", "does not exist")
    if isinstance(content, Exception):
        failure = STORAGE_FAILURE if isinstance(content, OSError) else "cannot be read"
        return PictureError("unreadable_file", f"{failure}: {' '.join(str(content).split())}")
    return content
