"""Find the damaged pictures of a PDF's page. PDFium leaves white what it cannot decode, and does not say so."""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pypdfium2
from PIL import Image
from pypdfium2 import raw

from .files import check_pixels, decoder_errors
from .notices import PictureError
from .paged_files import PagedFile, content_of
from .pdf_contents import Contents, PlacedPicture
from .pdf_streams import PictureStreams, Stream
from .settings import Limits

_ENDS_EARLY = "its data ends early"
_TAIL_BYTES = 2048
_CHUNK_BYTES = 2**12  # Inflates to at most 4 MiB.
_UNKNOWN_HEIGHT = 0xFFFF
_FAX_END = "000000000001" * 2
_FAX_PARAMETERS = {"K": 0, "Columns": 1728}
_FAX_FLAGS = ("EncodedByteAlign", "EndOfLine")
_COMPONENTS = {
    raw.FPDF_COLORSPACE_DEVICERGB: 3,
    raw.FPDF_COLORSPACE_CALRGB: 3,
    raw.FPDF_COLORSPACE_LAB: 3,
    raw.FPDF_COLORSPACE_DEVICECMYK: 4,
}
# PDFium finds the objects without a table of them, and takes the last of two values for a key.
_LONE_PICTURE = b"""%%PDF-1.7
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 1 1]/Contents 4 0 R/Resources<</XObject<</P 5 0 R>>>>>> endobj
4 0 obj <</Length 5>> stream
/P Do
endstream endobj
5 0 obj <<%s/Length %d>> stream
%s
endstream endobj
trailer <</Root 1 0 R>>
"""


def check_contents(contents: Contents, file: PagedFile, limits: Limits) -> None:
    with content_of(file) as content:
        # A file that is cut short may still list the pages whose contents it has lost.
        if not (contents.pictures or contents.has_marks or b"%%EOF" in content[-_TAIL_BYTES:]):
            raise PictureError("damaged_image", "is a PDF that is cut short: the page's contents are missing")
        try:
            with decoder_errors(limits):
                for picture in {
                    each.stream if each.is_identified else each: each for each in contents.pictures
                }.values():
                    _check_picture(picture, limits)
                    if picture.is_identified and picture.mask and all(picture.mask.size):
                        _check_mask(picture.mask, picture.mask.data(content), limits)
        except PictureError as error:
            raise PictureError(error.code, f"holds a picture that {error}") from error


def _check_picture(picture: PlacedPicture, limits: Limits) -> None:
    image, filters = picture.image, picture.image.get_filters()
    codec = filters[-1] if filters else None
    if codec == "DCTDecode":
        _check_jpeg(bytes(image.get_data(decode_simple=True)), picture.size, limits)
    elif codec == "JPXDecode":
        _check_jpeg2000(bytes(image.get_data(decode_simple=True)))
    elif codec == "JBIG2Decode":
        _check_jbig2(bytes(image.get_data(decode_simple=True)))
        image.get_bitmap().close()  # The only decoder that has not run by the time that the metadata is known.
    elif codec == "CCITTFaxDecode":
        _check_fax(bytes(image.get_data(decode_simple=True)), picture.size, picture.stream)
    elif filters == ["FlateDecode"]:
        _check_flate(bytes(image.get_data()), picture)
    elif raw.FPDFImageObj_GetImageDataDecoded(image, None, 0) < _least_bytes(picture):
        raise ValueError(_ENDS_EARLY)
    if not picture.metadata.bits_per_pixel:
        raise ValueError("it cannot be decoded")


def _check_mask(mask: Stream, data: bytes, limits: Limits) -> None:
    """PDFium lists no masks, so each is checked as the picture of a page of its own."""
    if not mask.refers_to_parameters:
        with _alone(mask.dictionary.strip().removeprefix(b"<<") + b"/ColorSpace/DeviceGray", data) as picture:
            _check_picture(picture, limits)
    elif mask.filters == ["JBIG2Decode"]:
        _check_jbig2(data)


def _least_bytes(picture: PlacedPicture) -> int:
    bits = (picture.is_identified and picture.stream and picture.stream.bits) or 1
    components = _COMPONENTS.get(picture.metadata.colorspace, 1)
    if picture.metadata.colorspace == raw.FPDF_COLORSPACE_ICCBASED and (picture.metadata.bits_per_pixel, bits) == (
        24,
        8,
    ):
        components = 3
    columns, rows = picture.size
    return rows * math.ceil(columns * components * bits / 8)


def _check_flate(data: bytes, picture: PlacedPicture) -> None:
    inflater, least = zlib.decompressobj(), _least_bytes(picture)
    held = sum(len(inflater.decompress(data[at : at + _CHUNK_BYTES])) for at in range(0, len(data), _CHUNK_BYTES))
    # Some programs never end the stream, but stop after the last row. A predictor adds a byte to each.
    if held < least or not (inflater.eof or held in (least, least + picture.size[1])):
        raise ValueError(_ENDS_EARLY)


def _check_jpeg(data: bytes, size: tuple[int, int], limits: Limits) -> None:
    data = data[max(0, data.find(b"\xff\xd8")) :]
    # A scanner that feeds its sheets writes the header before it knows the height. PDFium takes the PDF's.
    data = data.replace(struct.pack(">BHH", 8, _UNKNOWN_HEIGHT, size[0]), struct.pack(">BHH", 8, size[1], size[0]), 1)
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        check_pixels(*image.size, limits)
        image.draft("L", (1, 1))  # Reads all of the data, and spares most of the work.
        image.load()


def _check_jpeg2000(data: bytes) -> None:
    if data.rfind(b"\xff\xd9") <= data.rfind(b"\xff\x90\0\x0a"):  # The end marker follows the last tile.
        raise ValueError(_ENDS_EARLY)


def _check_jbig2(data: bytes) -> None:
    """Each segment states its length: ITU-T T.88, section 7.2."""
    at = 0
    while data[at : at + 16].strip():
        number, flags, references = struct.unpack_from(">IBI", data, at)
        count, field = (references >> 29, 1) if references >> 29 < 7 else (references & 0x1FFFFFFF, 5)
        field += count // 8 if field > 1 else 0
        at += 5 + field + count * (1 if number <= 256 else 2 if number <= 65_536 else 4) + (4 if flags & 0x40 else 1)
        (length,) = struct.unpack_from(">I", data, at)
        if length == 0xFFFFFFFF:  # Left open by a scanner.
            return
        at += 4 + length
        if at > len(data):
            raise ValueError(_ENDS_EARLY)


def _check_fax(data: bytes, size: tuple[int, int], stream: Stream | None) -> None:
    """Without an end marker, only decoding tells. A row that is missing looks the same with black and white swapped."""
    if _FAX_END in "".join(f"{byte:08b}" for byte in data[-8:]) or not stream or stream.refers_to_parameters:
        return
    parameters = [f"/{key} {stream.integer(key) or usual}" for key, usual in _FAX_PARAMETERS.items()]
    parameters += [f"/{key} true" for key in _FAX_FLAGS if stream.flag(key)]
    shape = f"/Subtype/Image/Width {size[0]}/Height {size[1]}/BitsPerComponent 1/ColorSpace/DeviceGray"
    last_rows = set()
    for swapped in ("false", "true"):
        entries = f"{shape}/Filter/CCITTFaxDecode/DecodeParms<<{''.join(parameters)}/BlackIs1 {swapped}>>"
        with _alone(entries.encode(), data) as picture, closing(picture.image.get_bitmap()) as bitmap:
            last_rows.add(bitmap.buffer[(size[1] - 1) * bitmap.stride])
    if len(last_rows) == 1:
        raise ValueError(_ENDS_EARLY)


@contextmanager
def _alone(entries: bytes, data: bytes) -> Iterator[PlacedPicture]:
    file = _LONE_PICTURE % (entries, len(data), data)
    with closing(pypdfium2.PdfDocument(file)) as document, closing(document[0]) as page:
        yield PlacedPicture(next(page.get_objects()), pypdfium2.PdfMatrix(), 1, PictureStreams(file))
