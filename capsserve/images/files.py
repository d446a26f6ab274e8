"""Open image files: told by content, from a list of formats, within the limits."""

import functools
import io
import os
import re
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, UnidentifiedImageError

from .notices import PictureError
from .settings import Limits

SIGNATURE_BYTES = 16
HEADER_BYTES = 1024 + SIGNATURE_BYTES  # PDF viewers look this far for a signature.

_SIGNATURES = {
    "PNG": (b"\x89PNG\r\n\x1a\n",),
    "JPEG": (b"\xff\xd8\xff",),
    "PDF": (b"%PDF-",),
    "GIF": (b"GIF87a", b"GIF89a"),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "JPEG2000": (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51"),
}
_PDF_SIGNATURE = re.compile(rb"%PDF-\d\.\d *[\r\n%]")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_BMP_HEADER_SIZES = (12, 40, 52, 56, 64, 108, 124)
_FORMAT_NAMES = "PNG, JPEG, PDF, HEIC, AVIF, WebP, TIFF, JPEG 2000, BMP, GIF or PGM"
_LONGEST_SIDE = 65_535  # Decoders take memory for each row, however short.

# Damaged metadata does not spoil the pixels, and damaged pixels are reported as the picture's error.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def image_format(header: bytes) -> str | None:
    """PDF, or Pillow's name for the format that a file's first `HEADER_BYTES` announce, if it is one that we read."""
    for name, signatures in _SIGNATURES.items():
        if header.startswith(signatures):
            return name
    if header[:4] == b"RIFF" and header[8:12] == b"WEBP":
        return "WEBP"
    if header[4:8] == b"ftyp" and header[8:12] in _HEIF_BRANDS:
        return "HEIF"
    if header[4:12] in (b"ftypavif", b"ftypavis"):
        return "AVIF"
    if header[:2] == b"BM" and len(header) > 14 and header[14] in _BMP_HEADER_SIZES:
        return "BMP"
    if header[:2] in (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6") and header[2:3].isspace():
        return "PPM"
    # Mail and web programs leave bytes ahead of a PDF. In a ZIP or a tar, it is only the first of several files.
    if _PDF_SIGNATURE.search(header, 0, HEADER_BYTES) and header[:2] != b"PK" and header[257:262] != b"ustar":
        return "PDF"
    return None


def read_file(path: str | os.PathLike[str], limits: Limits) -> bytes:
    try:
        # Without O_NONBLOCK, opening a named pipe that nobody writes to would hang.
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
        try:
            status = os.fstat(descriptor)
            if stat.S_ISDIR(status.st_mode):
                raise PictureError("unreadable_file", "is a folder, not an image file")
            check_bytes(status.st_size, limits)
            regular = stat.S_ISREG(status.st_mode)
            if not regular:
                os.set_blocking(descriptor, True)
            with open(descriptor, "rb", closefd=False) as file:
                return file.read() if regular else file.read(limits.max_bytes + 1)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise PictureError("file_not_found", "does not exist") from None
    except (OSError, ValueError) as error:
        raise PictureError("unreadable_file", f"cannot be read: {getattr(error, 'strerror', error)}") from error


def open_image(content: bytes, limits: Limits) -> Image.Image:
    """Read the header only, so that the size is known before any memory goes to pixels. Not for a PDF."""
    check_bytes(len(content), limits)
    if not content:
        raise PictureError("empty_file", "is empty")
    name = image_format(content[:HEADER_BYTES])
    if name is None:
        raise PictureError("not_an_image", f"is not an image in a supported format ({_FORMAT_NAMES})")
    if name == "HEIF":
        _register_heif()
    with decoder_errors(limits):
        # An AVIF file may lead with HEIF's general brand.
        image = Image.open(io.BytesIO(content), formats=["AVIF", name] if name == "HEIF" else [name])
    check_pixels(*image.size, limits)
    return image


def check_pixels(width: int, height: int, limits: Limits) -> None:
    if width * height > limits.max_pixels:
        raise _too_many_pixels(f"is {width}x{height} pixels,", limits)
    if max(width, height) > _LONGEST_SIDE:
        raise PictureError(
            "too_many_pixels", f"is {width}x{height} pixels, over the limit of {_LONGEST_SIDE:,} a side: scale it down"
        )


@contextmanager
def decoder_errors(limits: Limits) -> Iterator[None]:
    """Decoders raise nearly any exception type on a damaged file."""
    try:
        yield
    except PictureError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_many_pixels("is", limits) from None
    except MemoryError:
        raise PictureError("too_many_pixels", "needs more memory than is free: scale it down") from None
    except Exception as error:
        cause = "its header cannot be read" if isinstance(error, UnidentifiedImageError) else str(error).strip()
        raise PictureError("damaged_image", f"is cut short or damaged: {' '.join(cause.split())}") from error


def _too_many_pixels(size: str, limits: Limits) -> PictureError:
    limit = min(limits.max_pixels, 2 * (Image.MAX_IMAGE_PIXELS or limits.max_pixels))
    return PictureError("too_many_pixels", f"{size} over the limit of {limit / 1e6:g} megapixels: scale it down")


def check_bytes(size: int, limits: Limits) -> None:
    if size > limits.max_bytes:
        raise PictureError("file_too_large", f"is over the limit of {limits.max_bytes / 2**20:g} MiB for one file")


@functools.cache
def _register_heif() -> None:
    try:
        import pi_heif
    except ImportError:  # Only in an edge bundle: capsserve itself depends on it.
        raise PictureError("not_an_image", "is HEIC, which needs the pi-heif package") from None
    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
