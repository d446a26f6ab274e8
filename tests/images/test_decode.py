import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from capsserve.images.decode import Decoded
from capsserve.images.settings import Limits, Preparation
from capsserve.images.symbol_inputs import symbol_input
from capsserve.model import find_writing
from tests.support import DATA, SAMPLES, encode

SEVEN = Image.open(SAMPLES / "seven.png").crop((0, 10, 216, 206))
GREY = np.asarray(SEVEN)


def transparent(colour):
    return np.dstack([np.full((*GREY.shape, 3), colour, np.uint8), 255 - GREY])


def turned(orientation, image_format):
    """Stored so that the tag brings it upright."""
    turns = Image.Transpose
    undo = {2: turns.FLIP_LEFT_RIGHT, 3: turns.ROTATE_180, 4: turns.FLIP_TOP_BOTTOM, 5: turns.TRANSPOSE}
    undo |= {6: turns.ROTATE_90, 7: turns.TRANSVERSE, 8: turns.ROTATE_270}
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(SEVEN.transpose(undo[orientation]), image_format, exif=exif)


FILES = {
    "png": encode(SEVEN),
    "png palette": encode(SEVEN.convert("RGB").quantize(8)),
    "png 1-bit": encode(GREY > 127),
    "png 16-bit": encode(GREY.astype(np.uint16) * 257),
    "png dark ink on nothing": encode(transparent(0)),
    "png light ink on nothing": encode(transparent(255)),
    "png grey and alpha": encode(Image.fromarray(transparent(0)).convert("LA")),
    "png colour key": encode(np.where(GREY > 127, 0, 30).astype(np.uint8), transparency=0),
    "png paper with a clear margin": encode(np.pad(np.asarray(SEVEN.convert("RGBA"))[8:-8, 8:-8], ((8,), (8,), (0,)))),
    "jpeg": encode(SEVEN.convert("RGB"), "JPEG"),
    "jpeg progressive": encode(SEVEN, "JPEG", progressive=True),
    "jpeg cmyk": encode(SEVEN.convert("CMYK"), "JPEG"),
    "jpeg with a preview": encode(SEVEN, "MPO", save_all=True, append_images=[SEVEN.reduce(4)]),
    "webp": encode(SEVEN, "WEBP"),
    "webp with alpha": encode(transparent(0), "WEBP", lossless=True),
    "avif": encode(SEVEN.convert("RGB"), "AVIF"),
    "avif with alpha": encode(transparent(0), "AVIF"),
    "jpeg 2000": encode(SEVEN, "JPEG2000"),
    "jpeg 2000 codestream": encode(SEVEN.convert("RGB"), "JPEG2000", no_jp2=True),
    "bmp": encode(SEVEN.convert("RGB"), "BMP"),
    "gif": encode(SEVEN, "GIF"),
    "tiff fax": encode(GREY > 127, "TIFF", compression="group4"),
    "tiff 12 bits in 16": encode(GREY.astype(np.uint16) * 16, "TIFF"),
    "tiff float": encode(GREY / np.float32(255), "TIFF"),
    "pgm": encode(SEVEN, "PPM"),
    "pgm 16-bit": encode(GREY.astype(np.uint16) * 257, "PPM"),
    "heic": (DATA / "seven.heic").read_bytes(),
    **{f"jpeg orientation {turn}": turned(turn, "JPEG") for turn in range(2, 9)},
    **{f"{name} orientation 6": turned(6, name) for name in ("PNG", "TIFF", "WEBP")},
}
ARRAYS = {
    "bool": GREY > 127,
    "float 0..255": GREY.astype(float),
    "float -1..1": GREY / 127.5 - 1,
    "standardised": ((255 - GREY) / 255 - 0.1307) / 0.3081,
    "float 0..16": (255 - GREY) / 16,
    "int64": GREY.astype(np.int64),
    "channels first": np.stack([GREY] * 3),
    "rgba": transparent(0),
    "rgba float": transparent(255) / 255,
    "fortran order": np.asfortranarray(GREY),
}


def prepared(picture, **options):
    return symbol_input(picture, (1, 36, 36), Preparation(), find_writing, **options)


@pytest.mark.parametrize("form", [*FILES, *ARRAYS])
def test_the_same_picture_in_any_form_gives_the_same_answer(load, form):
    prediction = load().predict([(FILES | ARRAYS)[form]])[0]
    assert (prediction.error, prediction.digits, prediction.warnings) == (None, [7], [])
    assert prediction.boxes[0] == pytest.approx(load().predict(SEVEN).boxes[0], abs=5)


@pytest.mark.parametrize("image_format", ["TIFF", "GIF", "WEBP"])
def test_first_of_several_pages_is_read_with_a_warning(load, image_format):
    prediction = load().predict(
        encode(SEVEN, image_format, save_all=True, append_images=[SEVEN.rotate(90)]), pages="first"
    )
    assert prediction.digits == [7]
    assert [warning.code for warning in prediction.warnings] == ["multiple_pages"]


@pytest.mark.parametrize(("dpi", "squeeze"), [((204, 98), (1, 98 / 204)), ((100, 200), (0.5, 1))])
def test_a_fax_reads_as_with_square_pixels_and_its_boxes_are_in_its_own(load, dpi, squeeze):
    page = Image.open(SAMPLES / "form.png").convert("L").resize((1240, 520))
    size = np.rint(np.multiply(page.size, squeeze)).astype(int).tolist()
    fax = encode(np.asarray(page.resize(size)) > 150, "TIFF", compression="group4", dpi=dpi)
    square, squeezed = load(precision="int8").predict([page, fax], template=SAMPLES / "form.json")
    for name, field in square.fields.items():
        assert squeezed.fields[name].text == field.text
        np.testing.assert_allclose(squeezed.fields[name].boxes, np.multiply(field.boxes, squeeze * 2), atol=8)


def test_a_standardised_mnist_digit_is_the_digit_itself(load, mnist):
    images = mnist[0][:50]
    standardised = load().predict((images / np.float32(255) - 0.1307) / 0.3081)
    assert [each.digits for each in standardised] == [each.digits for each in load().predict(images)]


@pytest.mark.parametrize("size", [(1, 120_000_000), (65_536, 1)])
def test_a_side_that_is_too_long_is_refused_from_the_header(size):
    error = prepared(plain_png(*size, rows=1)).error
    assert (error.code, "65,535" in error.message) == ("too_many_pixels", True)


@pytest.mark.parametrize("digits", ["auto", "number"])
def test_an_unforeseen_failure_is_one_pictures_error(load, digits):
    class Unwilling:
        def __array__(self, *_, **__):
            raise KeyError("gone")

    bad, good = load().predict([Unwilling(), SEVEN], digits)
    assert (bad.error.code, "KeyError" in bad.error.message, good.digits) == ("preparation_failed", True, [7])


def test_the_host_program_keeps_pillows_warning_of_large_pictures(tmp_path):
    (tmp_path / "large.png").write_bytes(plain_png(10_000, 10_000, 1))
    program = "import capsserve, PIL.Image; capsserve.load().predict('large.png'); PIL.Image.open('large.png')"
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "DecompressionBombWarning" in result.stderr


@pytest.mark.parametrize("image_format", ["EPS", "ICO", "TGA", "PCX"])
def test_formats_off_the_list_are_refused(image_format):
    assert prepared(encode(SEVEN, image_format)).error.code == "not_an_image"


@pytest.mark.parametrize(
    "form", ["png", "jpeg", "jpeg progressive", "webp", "avif", "jpeg 2000", "bmp", "gif", "tiff float", "pgm", "heic"]
)
def test_a_file_cut_short_is_an_error(form):
    assert prepared(FILES[form][: len(FILES[form]) * 2 // 3]).error.code == "damaged_image"


@pytest.mark.parametrize(
    "array", [np.zeros((0, 5)), np.zeros(5), np.zeros((9, 9, 9)), np.full((9, 9), np.nan), np.array([["a"]])]
)
def test_bad_array_is_an_error(array):
    assert prepared(array).error.code == "bad_array"


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(FILES)),
    st.lists(st.tuples(st.integers(0, 400) | st.integers(0, 50_000), st.integers(0, 255)), max_size=6),
    st.binary(max_size=40),
)
def test_any_bytes_give_a_picture_or_our_own_error(form, changes, junk):
    content = bytearray(FILES[form])
    for position, value in changes:
        content[position % len(content)] = value
    for picture in (bytes(content), junk, FILES[form][:16] + junk):
        result = prepared(picture, limits=Limits(max_pixels=10**6))
        assert len(result.inputs) == (result.error is None)
        assert ((result.inputs >= 0) & (result.inputs <= 1)).all()


@settings(max_examples=200)
@given(st.integers(1, 12) | st.integers(1, 700), st.integers(1, 12) | st.integers(1, 700), st.integers(0, 2**16))
def test_any_shape_of_picture_is_prepared(load, height, width, seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(0, rng.choice([2, 256]), rng.integers(1, 20, 2)).astype(np.uint8)
    picture = Image.fromarray(cells * (255 // max(cells.max(), 1))).resize((width, height), seed % 3)
    result = load("capsnet-mnist").predict(picture, 1, crop=True)
    [(x, y, box_width, box_height)] = result.boxes
    assert np.isfinite(result.crop).all()
    assert 0 <= x < x + box_width <= width
    assert 0 <= y < y + box_height <= height


def plain_png(width, height, rows):
    """A white RGBA file, written without holding its pixels."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    packer = zlib.compressobj(1)
    body = b"".join(packer.compress(b"\0" + b"\xff" * 4 * width) for _ in range(rows)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", body) + chunk(b"IEND", b"")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address-space limit")
def test_limits_hold_under_a_memory_cap(tmp_path):
    (tmp_path / "largest").write_bytes(plain_png(12_000, 10_000, 10_000))
    (tmp_path / "over").write_bytes(plain_png(12_001, 10_000, 1))
    (tmp_path / "far over").write_bytes(plain_png(60_000, 60_000, 1))
    with (tmp_path / "heavy").open("wb") as file:
        file.truncate(2**32)
    program = """
import psutil, resource
from capsserve.images.symbol_inputs import symbol_input, Preparation
from capsserve.model import find_writing
symbol_input([[0]], (1, 36, 36), Preparation(), find_writing)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 700 * 2**20,) * 2)
for name in ("largest", "over", "far over", "heavy"):
    error = symbol_input(name, (1, 36, 36), Preparation(), find_writing).error
    print(error and f"{error.code} {'limit' in error.message}")
"""
    environment = os.environ | {"OPENCV_FOR_THREADS_NUM": "1"}  # Each thread reserves address space.
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert output.splitlines() == ["None", "too_many_pixels True", "too_many_pixels True", "file_too_large True"]


def test_every_format_test_file_decodes(large_data):
    files = [path for path in (large_data / "data" / "formats").rglob("*.*") if path.suffix != ".md"]
    assert len(files) >= 169
    assert [path.name for path in files if prepared(path).error] == []


def test_real_orientation_files_come_upright(large_data):
    for path in (large_data / "data" / "formats" / "exif_orientation").glob("*.jpg"):
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes())))
        np.testing.assert_array_equal(Decoded(path, Limits()).view(10_000), upright)
