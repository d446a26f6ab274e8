"""A PDF's scan is read in its own pixels, and is an error where it is damaged."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from capsserve.images.notices import PictureError
from capsserve.images.pages import Page, open_page, page_pixels
from capsserve.images.settings import Limits
from tests.images.pages import number, scanned
from tests.images.pdfs import Pdf, fax, placed
from tests.support import encode

SCAN = Image.open(io.BytesIO(scanned(number("2077"))))
BILEVEL = SCAN.convert("1", dither=Image.Dither.NONE)
GREY, COLOUR, ONE_BIT = (
    f"/ColorSpace/Device{space}/BitsPerComponent {bits}" for space, bits in (("Gray", 8), ("RGB", 8), ("Gray", 1))
)
GREYS = bytes(level for level in range(256) for _ in "RGB")
PALETTE = f"/ColorSpace[/Indexed/DeviceRGB 255<{GREYS.hex()}>]/BitsPerComponent 8"
FAX = f"/Filter/CCITTFaxDecode/DecodeParms<</K -1/Columns {SCAN.width}/BlackIs1 true>>"
PREDICTED = f"/Filter/FlateDecode/DecodeParms<</Predictor 15/Columns {SCAN.width}>>"


def jbig2(image):
    """Page information, then one region in Group 4, whose 1 is black."""
    page = struct.pack(">IIIIBH", *image.size, 0, 0, 0, 0)
    region = struct.pack(">IIIIBB", *image.size, 0, 0, 0, 1) + fax(Image.fromarray(~np.asarray(image)))
    segments = enumerate(((48, page), (38, region)))
    return b"".join(struct.pack(">IBBBI", index, kind, 0, 1, len(data)) + data for index, (kind, data) in segments)


def unended(data):
    deflater = zlib.compressobj()
    return deflater.compress(data) + deflater.flush(zlib.Z_SYNC_FLUSH)


JPEG = encode(SCAN, "JPEG")
CODECS = {
    "jpeg": (JPEG, "/Filter/DCTDecode", GREY),
    "progressive jpeg": (encode(SCAN.convert("RGB"), "JPEG", progressive=True), "/Filter/DCTDecode", COLOUR),
    "deflated jpeg": (zlib.compress(JPEG), "/Filter[/FlateDecode/DCTDecode]", GREY),
    "jpeg of unknown height": (
        JPEG.replace(struct.pack(">HH", *SCAN.size[::-1]), struct.pack(">HH", 0xFFFF, SCAN.width), 1),
        "/Filter/DCTDecode",
        GREY,
    ),
    "jpeg 2000": (encode(SCAN, "JPEG2000"), "/Filter/JPXDecode", GREY),
    "flate": (zlib.compress(SCAN.convert("RGB").tobytes()), "/Filter/FlateDecode", COLOUR),
    "unended flate": (unended(SCAN.tobytes()), "/Filter/FlateDecode", GREY),
    "predicted flate": (zlib.compress(np.pad(SCAN, ((0, 0), (1, 0))).tobytes()), PREDICTED, GREY),
    "raw": (SCAN.convert("RGB").tobytes(), "", COLOUR),
    "palette": (zlib.compress(SCAN.tobytes()), "/Filter/FlateDecode", PALETTE),
    "16 bits": (zlib.compress(np.repeat(SCAN, 2).tobytes()), "/Filter/FlateDecode", GREY.replace("8", "16")),
    "hex": (SCAN.tobytes().hex().encode(), "/Filter/ASCIIHexDecode", GREY),
    "fax": (fax(BILEVEL), FAX, ONE_BIT),
    "unended fax": (fax(BILEVEL)[:-3], FAX, ONE_BIT),
    "jbig2": (jbig2(BILEVEL), "/Filter/JBIG2Decode", ONE_BIT),
}


def opened(pdf, limits=Limits()):  # noqa: B008 - frozen
    return open_page(Page(pdf.content(), 1), limits)


def assert_is_the_scan(image, codec):
    expected = BILEVEL if CODECS[codec][2] == ONE_BIT else SCAN
    difference = np.asarray(image.convert("L"), int) - np.asarray(expected.convert("L"))
    assert np.abs(difference).mean() < 2 if "DCT" in CODECS[codec][1] else np.abs(difference).max() <= 1


def assert_damaged(pdf):
    with pytest.raises(PictureError, match="holds a picture that is cut short or damaged") as raised:
        opened(pdf)
    assert raised.value.code == "damaged_image"


def scan_page(*stored):
    pdf = Pdf()
    return pdf.page(SCAN.size, placed("P", *SCAN.size), P=pdf.picture(SCAN.size, *stored))


@pytest.mark.parametrize("codec", CODECS)
def test_a_scan_is_read_whole_and_refused_when_cut(codec):
    data, *described = CODECS[codec]
    assert_is_the_scan(opened(scan_page(data, *described)), codec)
    for kept in (0, len(data) // 2, len(data) * 9 // 10):
        assert_damaged(scan_page(data[:kept], *described))


@pytest.mark.parametrize("codec", ["jpeg", "jpeg 2000", "flate", "jbig2"])
def test_a_scan_whose_start_is_overwritten_is_refused(codec):
    data, *described = CODECS[codec]
    assert_damaged(scan_page(b"\x07" * 100 + data[100:], *described))


def test_a_scan_in_an_unknown_format_is_refused():
    assert_damaged(scan_page(SCAN.tobytes(), "/Filter/NewDecode"))


@pytest.mark.parametrize("codec", ["jpeg", "predicted flate", "fax", "jbig2"])
def test_a_mask_is_read_whole_and_refused_when_cut(codec):
    def masked(data, *described):
        pdf = Pdf()
        white = pdf.picture((2, 1), b"\xff\xff", f"/SMask {pdf.picture(SCAN.size, data, *described)}")
        return pdf.page(SCAN.size, "0 0 999 999 re f " + placed("P", *SCAN.size), P=white)

    data, *described = CODECS[codec]
    assert opened(masked(data, *described)).convert("L").getextrema() == (0, 255)
    assert_damaged(masked(data[: len(data) // 2], *described))


@pytest.mark.parametrize("place", ["form", "stamp", "corner"])
def test_damage_is_found_wherever_the_picture_is_shown(place):
    pdf = Pdf()
    cut = pdf.picture(SCAN.size, JPEG[:1000], "/Filter/DCTDecode")
    form = pdf.form(placed("P", 300, 300), P=cut)
    if place == "stamp":
        pdf.page((300, 300), "", f"/Annots[<</Subtype/Stamp/Rect[0 0 300 300]/AP<</N {form}>>>>]")
    else:
        pdf.page((300, 300), "/S Do" if place == "form" else placed("P", 30, 30), S=form, P=cut)
    assert_damaged(pdf)


def test_a_damaged_scan_is_the_error_of_its_own_page_only(load):
    pdf = Pdf()
    scans = {"A": JPEG, "B": JPEG[:1000]}
    shared = {name: pdf.picture(SCAN.size, data, "/Filter/DCTDecode") for name, data in scans.items()}
    for name in "ABA":
        pdf.page(SCAN.size, placed(name, *SCAN.size), **shared)
    answers = load("digits").predict(pdf.content(), "row", pages="all")
    assert [each.error.code if each.error else each.text for each in answers] == ["2077", "damaged_image", "2077"]


def test_a_page_that_a_cut_file_has_lost_is_not_blank():
    pdf = Pdf().page((100, 100), placed("P", 100, 100), P="99 0 R").content()
    cut = b"%PDF-1.7\ntrailer <</Root 1 0 R>>\n" + pdf[9 : pdf.index(b"xref")]
    with pytest.raises(PictureError, match="cut short: the page's contents are missing"):
        open_page(Page(cut, 1), Limits())


OVERLAYS = {
    "nothing": "",
    "an OCR layer": "BT 3 Tr /F 12 Tf 9 9 Td (2077) Tj ET",
    "text": "BT /F 12 Tf 9 9 Td (Received) Tj ET",
    "a stroke": "9 9 m 50 50 l S",
    "a fine logo": placed("L", 10, 10),
}


@pytest.mark.parametrize("dpi", [36, 72, 150, 300])
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_a_scan_keeps_its_pixels_whatever_lies_over_it(overlay, dpi):
    pdf, points = Pdf(), (900 * 72 / dpi, 1200 * 72 / dpi)
    pdf.page(points, placed("P", *points) + OVERLAYS[overlay], P=pdf.picture((900, 1200)), L=pdf.picture((99, 99)))
    assert opened(pdf, Limits(max_pixels=900 * 1200)).size == (900, 1200)


def test_a_small_scan_keeps_its_pixels_under_an_ocr_layer():
    pdf = Pdf()
    scan = pdf.picture(SCAN.size, *CODECS["jpeg"])
    assert_is_the_scan(opened(pdf.page(SCAN.size, placed("P", *SCAN.size) + OVERLAYS["an OCR layer"], P=scan)), "jpeg")


def test_what_lies_over_a_grey_scan_is_drawn_in_its_colour():
    pdf = Pdf()
    pdf.page((72, 72), placed("P", 72, 72) + "1 0 0 rg 0 0 36 72 re f", P=pdf.picture((300, 300)))
    assert [opened(pdf).getpixel((x, 9)) for x in (9, 290)] == [(255, 0, 0), (240, 240, 240)]


@pytest.mark.parametrize("layers", ["Mask", "SMask", "stencil", "pieces", "masked pieces"])
def test_a_mixed_raster_page_is_drawn_as_finely_as_its_writing(layers):
    pdf, fine = Pdf(), (600, 600)
    stripes = np.tile(np.arange(600) % 2 == 0, (600, 1))
    stencil = pdf.stencil(fine, zlib.compress(Image.fromarray(stripes).tobytes()))
    soft = pdf.picture(fine, zlib.compress((~stripes * np.uint8(255)).tobytes()))
    mask = f"/SMask {soft}" if layers == "SMask" else f"/Mask {stencil}"
    writing = stencil if layers in ("stencil", "pieces") else pdf.picture((150, 150), bytes(150 * 150), mask)
    side = 576 if "pieces" in layers else 144
    paper = pdf.picture((side * 75 // 72,) * 2)
    image = opened(pdf.page((side, side), placed("P", side, side) + placed("W", 144, 144), P=paper, W=writing))
    assert image.size == (side * 300 // 72,) * 2
    assert np.asarray(image.convert("L"))[-9, 100:104].tolist() == [240, 0, 240, 0]


def test_pieces_that_differ_only_in_their_masks_are_told_apart():
    pdf = Pdf()
    wide, tall = (pdf.picture((1, 1), b"\0", f"/Mask {pdf.stencil(size)}") for size in ((600, 30), (30, 150)))
    drawing = placed("P", 144, 144) + placed("T", 7.2, 36)
    assert opened(pdf.page((144, 144), drawing, P=pdf.picture((150, 150)), W=wide, T=tall)).size == (600, 600)


@pytest.mark.parametrize(
    ("drawing", "pixels", "side"),
    [
        pytest.param("0.5 0 0 0.5 0 0 cm /S Do", (600, 600), 600, id="in a scaled form"),
        pytest.param("0 144 -144 0 144 0 cm /P Do", (600, 600), 600, id="turned"),
        pytest.param("".join(placed("P", 144, 36, 0, y) for y in range(0, 144, 36)), (600, 150), 600, id="in strips"),
        pytest.param(placed("P", 72, 72), (300, 300), 600, id="with wide margins"),
        pytest.param(placed("P", 144, 144), (408, 196), 408, id="a fax"),
        pytest.param(placed("P", 9, 9) + OVERLAYS["text"], (300, 300), 400, id="only a logo"),
        pytest.param(placed("P", 144, 144) + OVERLAYS["text"], (2, 2), 400, id="only a backdrop"),
    ],
)
def test_the_resolution_follows_how_the_picture_is_placed(drawing, pixels, side):
    pdf = Pdf()
    picture = pdf.picture(pixels)
    form = pdf.form(placed("P", 144, 144), "/Matrix[2 0 0 2 0 0]", P=picture)
    assert opened(pdf.page((144, 144), drawing, P=picture, S=form)).size == (side, side)


def test_a_page_is_measured_by_its_pictures_where_they_are_larger():
    pdf = Pdf()
    picture = pdf.picture((1000, 1000), b"never decoded")
    pdf.page((72, 72), placed("P", 72, 72), P=pdf.picture((300, 300))).page((72, 72), "")
    pdf.page((72, 72), placed("P", 9, 9) * 3, P=picture)
    assert [page_pixels(Page(pdf.content(), each), Limits()) for each in (1, 2, 3)] == [300**2, 200**2, 1000**2]
    with pytest.raises(PictureError, match="1000x1000 pixels, over the limit"):
        page_pixels(Page(pdf.content(), 3), Limits(max_pixels=500**2))
