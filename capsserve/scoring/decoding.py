"""What runs inside a decoding process: fetch files, and make model inputs or thumbnails of them."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress

import cv2
from PIL import Image, ImageFile

from capsserve.bundle.manifest import Manifest
from capsserve.images import prepare
from capsserve.images.decode import Decoded
from capsserve.images.notices import Notice, PictureError, hide_pillows_size_warning
from capsserve.images.settings import Limits
from capsserve.model import prepare_picture
from capsserve.reading.modes import PreparedPicture
from capsserve.reading.options import ReadOptions

from . import s3
from .entries import Entry, as_text
from .listing import locate

_THUMBNAIL_SIDE = 224


def prepare_entries(
    root: str, manifest: Manifest, options: ReadOptions, precision: str, entries: Sequence[Entry]
) -> list[PreparedPicture]:
    cv2.setNumThreads(0)  # There is a process for each core already.
    hide_pillows_size_warning()
    return [
        failed(entry, picture.code, str(picture), manifest)
        if isinstance(picture, PictureError)
        else prepare_picture(picture, manifest, options, entry.source, precision)
        for entry, picture in zip(entries, _fetch(root, entries, options.limits), strict=True)
    ]


def failed(entry: Entry, code: str, cause: str, manifest: Manifest) -> PreparedPicture:
    error = Notice(code, f"{entry.source} {as_text(cause)}")
    return prepare.failed(entry.source, error, manifest.input_size)


def draw_thumbnails(root: str, limits: Limits, entries: Sequence[Entry]) -> list[bytes | None]:
    """A small WebP of each picture, or of as much of a damaged one as can be decoded."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    return [
        None if isinstance(item, PictureError) else _thumbnail(item, limits) for item in _fetch(root, entries, limits)
    ]


def _thumbnail(picture: str | bytes, limits: Limits) -> bytes | None:
    with suppress(PictureError):
        image = Image.fromarray(Decoded(picture, limits).view(_THUMBNAIL_SIDE))
        image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        content = io.BytesIO()
        image.save(content, "WEBP", quality=85)
        return content.getvalue()
    return None


def _fetch(root: str, entries: Sequence[Entry], limits: Limits) -> Iterator[str | bytes | PictureError]:
    """A local file's path, an object's bytes, or why there are none."""
    locations = [locate(root, entry.path) for entry in entries]
    urls = [location for location in locations if s3.is_url(location)]
    # One byte past the limit is enough for the picture to be refused as too large.
    objects = s3.read_many(urls, limits.max_bytes + 1)
    for entry, location in zip(entries, locations, strict=True):
        if entry.problem:
            yield PictureError("unreadable_file", entry.problem)
        elif not s3.is_url(location):
            yield location
        elif isinstance(content := next(objects), FileNotFoundError):
            yield PictureError("file_not_found", "does not exist")
        elif isinstance(content, OSError):
            yield PictureError("unreadable_file", f"cannot be read: {' '.join(str(content).split())}")
        else:
            yield content
