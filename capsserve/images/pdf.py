"""Draw the pages of a PDF."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from .files import check_pixels
from .notices import PictureError
from .settings import Limits

_PIXELS_PER_POINT = 200 / 72  # For a page that is not a scan.
_PDFIUM = threading.Lock()  # It is not thread-safe, even for different files.


def count_pdf_pages(file: bytes | Path) -> int:
    with _opened(file) as document:
        return len(document)


def render_page(file: bytes | Path, number: int, limits: Limits) -> Image.Image:
    """A scan is drawn in its own pixels."""
    with _opened(file) as document, closing(document[number - 1]) as page:
        from pypdfium2 import raw

        width, height = page.get_size()
        scans = []
        for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
            columns, rows = picture.get_px_size()
            check_pixels(columns, rows, limits)
            left, bottom, right, top = picture.get_bounds()
            if (area := (right - left) * (top - bottom)) > width * height / 2:
                scans.append(math.sqrt(columns * rows / area))
        # A scanner may store the paper coarsely, and the writing in small, fine pieces over it.
        scale = max(scans) if scans and (max(scans) > 1 or len(list(page.get_objects())) == 1) else _PIXELS_PER_POINT
        scale *= 1 - 1e-6  # The size is rounded up.
        check_pixels(math.ceil(width * scale), math.ceil(height * scale), limits)
        with closing(page.render(scale, rev_byteorder=True)) as bitmap:
            image: Image.Image = bitmap.to_pil().copy()
    return image


@contextmanager
def _opened(file: bytes | Path) -> Iterator[Any]:
    try:
        import pypdfium2
    except ImportError:  # Only in an edge bundle: capsserve itself depends on it.
        raise PictureError("not_an_image", "is a PDF, which needs the pypdfium2 package") from None
    with _PDFIUM:
        try:
            with closing(pypdfium2.PdfDocument(file)) as document:
                document.init_forms()  # Without this, what was typed into a form's fields is not drawn.
                yield document
        except pypdfium2.PdfiumError as error:
            if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
                raise PictureError(
                    "encrypted_file", "is a PDF that needs a password: save a copy without one"
                ) from None
            raise PictureError("damaged_image", f"is a PDF that is cut short or damaged: {error}") from error
