"""Which pages a file has, and that any of them is opened without passing through the others."""

import io
import os
import pickle
import struct
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from capsserve.images import pdf, tiff
from capsserve.images.decode import Decoded
from capsserve.images.files import image_format
from capsserve.images.notices import PictureError
from capsserve.images.pages import Page, count_pages, open_page, page_pixels, split_pages
from capsserve.images.settings import MAX_PAGES, Limits
from tests.images.pages import paged
from tests.images.pdfs import Pdf, drawing_processes


def tiff_of(*frames, **options):
    """Each frame is a picture and its tags."""
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as writer:
        for image, tags in frames:
            image.save(writer, "TIFF", tiffinfo=tags, **options)
            writer.newFrame()
    return file.getvalue()


def long_tiff(count, order="<", last_points_to=0):
    """Pages of one PackBits pixel, which counts them. Pillow's writer is itself quadratic."""
    file = bytearray((b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", 8))
    for index in range(count):
        data = len(file) + 2 + 7 * 12 + 4
        tags = {256: 1, 257: 1, 258: 8, 259: 32773, 262: 1, 273: data, 279: 2}
        file += struct.pack(order + "H", len(tags))
        file += b"".join(struct.pack(order + "HHII", tag, 4, 1, value) for tag, value in tags.items())
        file += struct.pack(order + "IBB", data + 2 if index < count - 1 else last_points_to, 0, index % 256)
    return bytes(file)


def widths(file):
    return [open_page(page, Limits()).width for page in split_pages(file, Limits())]


@pytest.mark.parametrize("stored", [False, True])
def test_a_tiff_is_read_once_for_all_its_pages(tmp_path, monkeypatch, stored):
    read = []

    class Counting(io.BytesIO):
        def read(self, size=-1):
            read.append(len(data := super().read(size)))
            return data

    (path := tmp_path / "long.tif").write_bytes(content := long_tiff(MAX_PAGES, ">" if stored else "<"))
    monkeypatch.setattr(tiff, "stream_of", lambda _: Counting(content))
    numbers = range(MAX_PAGES, 0, -1)
    pages = (pickle.loads(pickle.dumps(Page(path, each))) if stored else Page(content, each) for each in numbers)
    assert [open_page(page, Limits()).getpixel((0, 0)) for page in pages] == [(each - 1) % 256 for each in numbers]
    assert len(content) < sum(read) < 12 * len(content)


@pytest.mark.parametrize("stored", [False, True])
def test_a_pdf_is_sent_and_opened_once_for_all_its_pages(tmp_path, monkeypatch, stored):
    long = Pdf()
    for index in range(300):
        long.page((9 * (1 + index % 3), 9), f"% {stored}")
    (path := tmp_path / "long.pdf").write_bytes(long.content())
    sent, send = [], pdf.send
    monkeypatch.setattr(pdf, "send", lambda pipe, request: (sent.append(request.file), send(pipe, request)))
    assert widths(path if stored else long.content()) == [25, 50, 75] * 100
    assert len(list(filter(None, sent))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="counts the bytes that processes read")
def test_the_pages_of_a_pdf_are_not_parsed_again_for_each(tmp_path):
    def bytes_read(count):
        long = Pdf()
        for _ in range(count):
            long.page((9, 9), "")
        (path := tmp_path / f"{count}.pdf").write_bytes(long.content())
        count_pages(path, Limits())
        before = {child: child.io_counters().read_chars for child in drawing_processes()}
        assert [open_page(Page(path, 1 + each), Limits()).width for each in range(count)] == [25] * count
        return sum(child.io_counters().read_chars - start for child, start in before.items())

    assert 0 < bytes_read(1000) < 15 * bytes_read(100)


@pytest.mark.parametrize("file_format", ["PDF", "TIFF"])
def test_a_file_that_changes_is_indexed_again(tmp_path, file_format):
    (path := tmp_path / "scan").write_bytes(paged(["1", "22"], file_format))
    assert widths(path) == [110, 160]
    status = path.stat()
    path.write_bytes(paged(["333"], file_format))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert widths(path) == [210]
    for call in (open_page, page_pixels):
        with pytest.raises(PictureError, match="has no page 2: its last is page 1"):
            call(Page(path, 2), Limits())


@pytest.mark.parametrize(
    ("frames", "pages"),
    [
        ([(9, {254: 1}), (90, {})], [90]),
        ([(90, {254: 2}), (9, {254: 3}), (80, {254: 2}), (8, {255: 2})], [90, 80]),
        ([(90, {}), (90, {254: 4})], [90]),
        ([(9, {}), (90, {})], [9, 90]),
        ([(9, {254: 1}), (90, {254: 1})], [9, 90]),
        ([(90, {}), (90, {254: 1})], [90, 90]),
    ],
)
def test_thumbnails_and_masks_are_not_pages(frames, pages):
    file = tiff_of(*((Image.new("L", (side, side)), tags) for side, tags in frames))
    assert widths(file) == pages
    assert [page_pixels(page, Limits()) for page in split_pages(file, Limits())] == [side**2 for side in pages]
    first = Decoded(file, Limits())
    assert (first.size[0], len(first.warnings)) == (pages[0], len(pages) - 1)


@pytest.mark.parametrize(
    "options",
    [{}, {"big_tiff": True}, *({"compression": name, "strip_size": 999} for name in ("tiff_lzw", "jpeg", "packbits"))],
)
def test_a_later_page_has_the_pixels_that_pillow_finds(options):
    noise = [Image.fromarray(each) for each in np.random.default_rng(0).integers(0, 256, (3, 40, 70, 3), np.uint8)]
    file = tiff_of((noise[0], {}), (noise[1], {274: 6}), (noise[2].convert("L"), {}), **options)
    for page in split_pages(file, Limits()):
        (expected := Image.open(io.BytesIO(file))).seek(page.number - 1)
        assert np.array_equal(Decoded(page, Limits()).view(99), ImageOps.exif_transpose(expected))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
def test_a_chain_of_pages_may_loop_break_or_be_too_long():
    assert count_pages(long_tiff(3, last_points_to=8), Limits()) == 3
    assert count_pages(long_tiff(MAX_PAGES + 9), Limits()) == MAX_PAGES + 1
    *whole, lost = split_pages(long_tiff(3, last_points_to=2**31), Limits())
    assert [open_page(page, Limits()).getpixel((0, 0)) for page in whole] == [0, 1, 2]
    with pytest.raises(PictureError, match="cut short or damaged"):
        open_page(lost, Limits())


@pytest.mark.parametrize("lead", [b"\n", b"\xef\xbb\xbf", b"Content-Type: application/pdf\r\n\r\n", b"\0" * 1024])
def test_bytes_may_come_before_a_pdf(tmp_path, lead):
    (path := tmp_path / "scan").write_bytes(lead + paged(["1", "22"], "PDF"))
    assert widths(path) == widths(path.read_bytes()) == [110, 160]
    assert Decoded(path, Limits()).size == (110, 110)


def test_a_file_that_only_holds_or_mentions_a_pdf_is_none():
    content = paged(["1"], "PDF")
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("a.pdf", content)
    tarred = tarfile.TarInfo("a.pdf").tobuf() + content
    files = zipped.getvalue(), tarred, b"Such files start with %PDF-1.4 or so."
    assert list(map(image_format, files)) == [None] * 3
