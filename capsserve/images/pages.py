"""Files of several pages, PDF and TIFF, of which one page at a time is decoded."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from .files import HEADER_BYTES, check_bytes, decoder_errors, image_format
from .notices import PictureError
from .paged_files import PagedFile
from .pdf import count_pdf_pages, open_pdf_page, pdf_page_pixels
from .settings import MAX_PAGES, Limits
from .tiff import count_tiff_pages, open_tiff_page, tiff_page_pixels

PAGED_SUFFIXES = (".pdf", ".tif", ".tiff")
PAGED_FORMATS = ("PDF", "TIFF")


@dataclass(frozen=True)
class Page:
    file: PagedFile
    number: int  # From 1.


def split_pages(picture: object, limits: Limits) -> list[Page]:
    """The pages of a PDF or a TIFF, given by its path or its content. Any other picture has none."""
    file = paged_file(picture, limits)
    if file is None:
        return []
    count = count_pages(file, limits)
    if count > MAX_PAGES:
        raise PictureError("too_many_pages", f"has more than {MAX_PAGES:,} pages: split it")
    return [Page(file, number) for number in range(1, count + 1)]


def paged_file(picture: object, limits: Limits) -> PagedFile | None:
    if isinstance(picture, bytes | bytearray | memoryview) and _format(picture) in PAGED_FORMATS:
        check_bytes(len(picture), limits)
        return bytes(picture)
    # Whatever is wrong with a path is reported when it is read as a picture.
    if isinstance(picture, str | os.PathLike) and os.path.isfile(picture):  # noqa: PTH113 - it never raises.
        with suppress(OSError):
            return path if _format(path := Path(picture)) in PAGED_FORMATS else None
    return None


def is_pdf(file: PagedFile) -> bool:
    return _format(file) == "PDF"


def count_pages(file: PagedFile, limits: Limits) -> int:
    """Of a TIFF, at most one more than `MAX_PAGES`. A page that breaks its chain counts, and is the last."""
    with decoder_errors(limits):
        return count_pdf_pages(file, limits) if is_pdf(file) else count_tiff_pages(file)


def page_pixels(page: Page, limits: Limits) -> int:
    """How many pixels opening the page takes: its own, or those of the pictures on it where they have more."""
    with decoder_errors(limits):
        measure = pdf_page_pixels if is_pdf(page.file) else tiff_page_pixels
        return measure(page.file, page.number, limits)


def open_page(page: Page, limits: Limits) -> Image.Image:
    with decoder_errors(limits):
        decode = open_pdf_page if is_pdf(page.file) else open_tiff_page
        return decode(page.file, page.number, limits)


def _format(file: bytes | bytearray | memoryview | Path) -> str | None:
    if not isinstance(file, Path):
        return image_format(bytes(file[:HEADER_BYTES]))
    with file.open("rb") as content:
        return image_format(content.read(HEADER_BYTES))
