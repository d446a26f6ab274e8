"""List what a PDF's page shows: its pictures, and whether there is anything else."""

import functools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from pypdfium2 import PdfMatrix, PdfObject, raw

from .paged_files import PagedFile
from .pdf_streams import PictureStreams, Stream, picture_streams

_GREYS = (raw.FPDF_COLORSPACE_DEVICEGRAY, raw.FPDF_COLORSPACE_CALGRAY)


class PlacedPicture:
    def __init__(self, image: Any, matrix: Any, area: float, streams: PictureStreams) -> None:
        self.image = image
        self.size: tuple[int, int] = image.get_px_size()
        self.points = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)  # The lengths of its sides.
        self.area = area  # Of the page that it covers, in square points. 0 in an annotation.
        data = bytes(image.get_data())
        self.stored_bytes = len(data)
        same = streams.with_data(data, self.size)
        # Pictures that are alike may have different masks. Then its own most likely has the shape of its place.
        self.stream = min(
            same or streams.with_size(self.size), key=lambda each: self._misfit(streams.mask_of(each)), default=None
        )
        self.mask = self.stream and streams.mask_of(self.stream)
        self.is_identified = len(set(map(streams.mask_of, same))) == 1

    @property
    def sizes(self) -> list[tuple[int, int]]:
        return [self.size, self.mask.size] if self.mask else [self.size]

    @property
    def is_bilevel(self) -> bool:
        return any(stream and stream.bits == 1 for stream in (self.stream, self.mask))

    @functools.cached_property
    def metadata(self) -> Any:
        """Starts the picture's decoder, so only for a page that is drawn."""
        return self.image.get_metadata()

    @property
    def is_grey(self) -> bool:
        space, bits = self.metadata.colorspace, self.metadata.bits_per_pixel
        return space in _GREYS or (space == raw.FPDF_COLORSPACE_ICCBASED and bits <= 8)

    def _misfit(self, mask: Stream | None) -> float:
        return abs(math.atan2(*mask.size) - math.atan2(*self.points)) if mask else math.inf


@dataclass
class Contents:
    area: float  # In square points.
    pictures: list[PlacedPicture] = field(default_factory=list)
    has_marks: bool = False  # Visible text, paths or annotations.

    @property
    def picture_pixels(self) -> int:
        """A picture that is shown many times is decoded once."""
        distinct = {(each.size, each.stored_bytes, each.stream): each for each in self.pictures}
        return sum(columns * rows for each in distinct.values() for columns, rows in each.sizes)

    @property
    def is_grey(self) -> bool:
        return not self.has_marks and all(each.is_grey for each in self.pictures)


@contextmanager
def contents_of(page: Any, file: PagedFile) -> Iterator[Contents]:
    left, bottom, right, top = page.get_bbox()
    contents = Contents((right - left) * (top - bottom))

    def add(objects: Iterator[Any], outer: Any, is_placed: bool) -> None:
        for handle in objects:
            kind = raw.FPDFPageObj_GetType(handle)
            if kind == raw.FPDF_PAGEOBJ_FORM:
                inner = PdfObject(handle, page).get_matrix().multiply(outer)
                add(_listed(handle, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject), inner, is_placed)
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                image = PdfObject(handle, page)
                matrix = image.get_matrix().multiply(outer)
                x0, y0, x1, y1 = matrix.on_rect(0, 0, 1, 1)
                area = max(0, min(x1, right) - max(x0, left)) * max(0, min(y1, top) - max(y0, bottom))
                if area or not is_placed:
                    contents.pictures.append(
                        PlacedPicture(image, matrix, area if is_placed else 0, picture_streams(file))
                    )
            elif not contents.has_marks:
                contents.has_marks = raw.FPDFTextObj_GetTextRenderMode(handle) != raw.FPDF_TEXTRENDERMODE_INVISIBLE

    add(_listed(page, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject), PdfMatrix(), True)
    with ExitStack() as annotations:  # Their pictures live only while they are open.
        for annotation in _listed(page, raw.FPDFPage_GetAnnotCount, raw.FPDFPage_GetAnnot):
            annotations.callback(raw.FPDFPage_CloseAnnot, annotation)
            if raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_LINK:
                contents.has_marks = True
                add(_listed(annotation, raw.FPDFAnnot_GetObjectCount, raw.FPDFAnnot_GetObject), PdfMatrix(), False)
        yield contents


def _listed(owner: Any, count: Any, get: Any) -> Iterator[Any]:
    """Bare handles: wrapping each stroke of a drawing would take longer than drawing it."""
    return (get(owner, index) for index in range(count(owner)))
