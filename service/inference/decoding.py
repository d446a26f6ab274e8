"""Decode and prepare a request's pictures before batching, so that a bad one fails alone."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from capsserve.images.files import open_image
from capsserve.images.notices import PictureError
from capsserve.images.pages import Page, page_pixels, paged_file, split_pages
from capsserve.images.prepare import failed
from capsserve.images.settings import Limits
from capsserve.model import Model
from capsserve.reading.batching import is_full, memory_of
from capsserve.reading.modes import PreparedPicture
from capsserve.reading.options import ReadOptions

from .offload import LIGHT_BYTES, Offload

# A request with many pictures gives up its thread this often, in seconds, so that others get their turn.
_TURN = 0.005

# Pillow keeps 4 bytes for a colour pixel. Some decoders hold their own copies of the picture beside that.
_BYTES_PER_PIXEL = {"JPEG": 4, "MPO": 4, "PNG": 5, "BMP": 5, "HEIF": 12, "AVIF": 20, "JPEG2000": 24, "WEBP": 17}
_OTHER_BYTES_PER_PIXEL = 10
_COEFFICIENT_BYTES_PER_BAND = 2  # A progressive JPEG holds them all until its last scan.


@dataclass(frozen=True)
class Upload:
    """An image file's content, or the reason why the request holds none in its place."""

    content: bytes
    name: str | None = None
    problem: str | None = None
    error_code: str = "not_an_image"  # Of that problem.
    page: int | None = None

    def picture(self, limits: Limits) -> bytes | Page:
        if self.problem is not None:
            raise PictureError(self.error_code, self.problem)
        file = self.page and paged_file(self.content, limits)
        return Page(file, self.page) if file and self.page else self.content


def split_uploads(uploads: Sequence[Upload], limits: Limits, check_count: Callable[[int], None]) -> list[Upload]:
    """An upload for each page. They share their file's content."""
    pages: list[Upload] = []
    for upload in uploads:
        try:
            count = len(split_pages(upload.content, limits)) or 1
            pages += [replace(upload, page=number) for number in range(1, count + 1)]
        except PictureError as error:
            pages.append(replace(upload, problem=str(error), error_code=error.code))
        check_count(len(pages))
    return pages


async def prepare_group(
    uploads: Sequence[Upload], model: Model, options: ReadOptions, offload: Offload
) -> list[PreparedPicture]:
    """Prepare the first pictures, as many as are read together."""
    prepared: list[PreparedPicture] = []
    while len(prepared) < len(uploads) and not is_full(len(prepared), sum(map(memory_of, prepared))):
        light, memory = await offload.run(functools.partial(_prepare_light, uploads[len(prepared) :], model, options))
        prepared += light
        if memory:
            heavy = functools.partial(_prepare, uploads[len(prepared)], model, options)
            prepared.append(await offload.run(heavy, memory))
    return prepared


def decoding_memory(content: bytes, options: ReadOptions, page: int | None = None) -> int:
    """An upper estimate in bytes, without decoding. Raises PictureError for a page that cannot be opened."""
    if file := paged_file(content, options.limits):
        return page_pixels(Page(file, page or 1), options.limits) * _OTHER_BYTES_PER_PIXEL
    try:
        image = open_image(content, options.limits)
    except PictureError:
        return 0
    per_pixel = _BYTES_PER_PIXEL.get(str(image.format), _OTHER_BYTES_PER_PIXEL)
    if image.info.get("progressive"):
        per_pixel += _COEFFICIENT_BYTES_PER_BAND * len(image.getbands())
    return image.width * image.height * per_pixel


def _prepare_light(uploads: Sequence[Upload], model: Model, options: ReadOptions) -> tuple[list[PreparedPicture], int]:
    """Prepare the first pictures for one turn. On meeting a large one, stop and return the memory that it needs."""
    deadline = time.perf_counter() + _TURN
    prepared: list[PreparedPicture] = []
    for upload in uploads:
        try:
            memory = 0 if upload.problem else decoding_memory(upload.content, options, upload.page)
        except PictureError as error:
            memory, upload = 0, replace(upload, problem=str(error), error_code=error.code)
        if memory > LIGHT_BYTES:
            return prepared, memory
        prepared.append(_prepare(upload, model, options))
        if time.perf_counter() > deadline:
            break
    return prepared, 0


def _prepare(upload: Upload, model: Model, options: ReadOptions) -> PreparedPicture:
    try:
        return model.prepare(upload.picture(options.limits), options, upload.name)
    except PictureError as error:
        return failed(upload.name, error.about(upload.name), model.manifest.input_size)
