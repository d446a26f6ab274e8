"""Files of several pages, PDF and TIFF, of which one page at a time is decoded."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from .files import HEADER_BYTES, check_bytes, check_pixels, decoder_errors, image_format
from .notices import PictureError
from .pdf import count_pdf_pages, render_page
from .settings import MAX_PAGES, Limits

PAGED_SUFFIXES = (".pdf", ".tif", ".tiff")
_PAGED_FORMATS = ("PDF", "TIFF")


@dataclass(frozen=True)
class Page:
    file: bytes | Path  # A path is never read whole, so its file may have any size.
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


def paged_file(picture: object, limits: Limits) -> bytes | Path | None:
    if isinstance(picture, bytes | bytearray | memoryview) and _format(picture) in _PAGED_FORMATS:
        check_bytes(len(picture), limits)
        return bytes(picture)
    # Whatever is wrong with a path is reported when it is read as a picture.
    if isinstance(picture, str | os.PathLike) and os.path.isfile(picture):  # noqa: PTH113 - it never raises.
        with suppress(OSError):
            return path if _format(path := Path(picture)) in _PAGED_FORMATS else None
    return None


def is_pdf(file: bytes | Path) -> bool:
    return _format(file) == "PDF"


def count_pages(file: bytes | Path, limits: Limits) -> int:
    """Of a TIFF, at most one more than `MAX_PAGES`. A page that breaks its chain counts, and is the last."""
    if is_pdf(file):
        return count_pdf_pages(file)
    with decoder_errors(limits), _open_tiff(file) as image:
        for count in range(1, MAX_PAGES + 1):
            try:
                image.seek(count)
            except EOFError:
                return count
            except Exception:  # Pillow raises nearly any type. Where it can, it still goes on to the next page.
                if image.tell() != count:
                    return count + 1
    return MAX_PAGES + 1


def open_page(page: Page, limits: Limits) -> Image.Image:
    with decoder_errors(limits):
        if is_pdf(page.file):
            return render_page(page.file, page.number, limits)
        with _open_tiff(page.file) as image:
            image.seek(page.number - 1)
            check_pixels(*image.size, limits)
            image.load()
            return image


def _open_tiff(file: bytes | Path) -> Image.Image:
    return Image.open(file if isinstance(file, Path) else io.BytesIO(file), formats=["TIFF"])


def _format(file: bytes | bytearray | memoryview | Path) -> str | None:
    if not isinstance(file, Path):
        return image_format(bytes(file[:HEADER_BYTES]))
    with file.open("rb") as content:
        return image_format(content.read(HEADER_BYTES))
