"""A request's files, and the memory that it takes to decode their pages."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from capsserve.images.files import open_image
from capsserve.images.notices import PictureError
from capsserve.images.pages import Page, is_pdf, page_pixels, paged_file
from capsserve.images.settings import Limits
from capsserve.reading.options import ReadOptions
from capsserve.reading.regions import FINEST_PAGE
from capsserve.reading.sources import Source, pages_of
from capsserve.reading.template import reference_content

from ..settings import MIB
from .offload import LIGHT_BYTES

# Pillow keeps 4 bytes for a colour pixel. Some decoders hold their own copies of the picture beside that.
_BYTES_PER_PIXEL = {"JPEG": 4, "MPO": 4, "PNG": 5, "BMP": 5, "HEIF": 12, "AVIF": 20, "JPEG2000": 24, "WEBP": 17}
_OTHER_BYTES_PER_PIXEL = 10
_COEFFICIENT_BYTES_PER_BAND = 2  # A progressive JPEG holds them all until its last scan.
_SEARCH_GROWTH, _LARGEST_SEARCH_BYTES = 2, 80 * MIB  # The finder's views and maps, beside the decoded picture.
_ALIGNMENT_BYTES = 96 * MIB  # Mostly the pyramids of SIFT.
# A page is shrunk by a whole factor, so the view that the fields are cut from has less than twice the finest side.
_LARGEST_VIEW_BYTES = 3 * (2 * FINEST_PAGE) ** 2


@dataclass(frozen=True)
class Upload:
    """An image file's content, or the reason why the request holds none in its place."""

    content: bytes
    name: str | None = None
    problem: str | None = None

    def picture(self) -> bytes | PictureError:
        return self.content if self.problem is None else PictureError("not_an_image", self.problem)


class PageMemory(NamedTuple):
    """Upper estimates, in bytes."""

    opening: int = 0  # While the page is decoded and searched.
    kept: int = 0  # From then until its fields are read. It is 0 where that is too little to count.


def split_uploads(
    uploads: Sequence[Upload], options: ReadOptions, check_count: Callable[[int], None]
) -> list[list[Source]]:
    """The pages of each. They share their file's content."""
    files, count = [], 0
    for upload in uploads:
        files.append(pages_of(upload.picture(), options, upload.name))
        check_count(count := count + len(files[-1]))
    return files


def page_memory(source: Source, options: ReadOptions) -> PageMemory:
    decoding = decoding_memory(source.picture, options.limits) if isinstance(source.picture, bytes | Page) else 0
    kept = min(decoding, _LARGEST_VIEW_BYTES)
    if options.template is None:
        opening = decoding + min(_SEARCH_GROWTH * decoding, _LARGEST_SEARCH_BYTES)
        return PageMemory(opening, kept if opening > LIGHT_BYTES else 0)
    reference = options.template.reference and reference_content(options.template.reference)
    aligning = 0
    with suppress(PictureError):  # The reading names the reference as the cause.
        aligning = _ALIGNMENT_BYTES + decoding_memory(reference, options.limits) if reference else 0
    return PageMemory(decoding + aligning + 2 * LIGHT_BYTES, kept + LIGHT_BYTES)


def largest_page_memory(sources: Sequence[Source], options: ReadOptions) -> int:
    """To decode any one of them again, for a person to look at."""
    sizes = [0]
    for source in sources:
        with suppress(PictureError):
            sizes.append(page_memory(source, ReadOptions(limits=options.limits)).opening)
    return max(sizes)


def is_from_pdf(source: Source) -> bool:
    picture = source.picture
    return is_pdf(picture.file) if isinstance(picture, Page) else isinstance(picture, bytes) and is_pdf(picture)


def decoding_memory(picture: bytes | Page, limits: Limits) -> int:
    """Without decoding it. Raises PictureError for a picture that cannot be opened."""
    if isinstance(picture, Page):
        return page_pixels(picture, limits) * _OTHER_BYTES_PER_PIXEL
    if file := paged_file(picture, limits):
        return decoding_memory(Page(file, 1), limits)
    image = open_image(picture, limits)
    per_pixel = _BYTES_PER_PIXEL.get(str(image.format), _OTHER_BYTES_PER_PIXEL)
    if image.info.get("progressive"):
        per_pixel += _COEFFICIENT_BYTES_PER_BAND * len(image.getbands())
    return image.width * image.height * per_pixel
