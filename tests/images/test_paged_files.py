"""PDFs and TIFFs of several pages."""

import io
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest
from PIL import Image

from capsserve import CapsserveError
from capsserve.images.settings import MAX_PAGES
from tests.images.pages import codes, number, paged, scanned, with_password
from tests.support import run_cli

TEXTS = ["407", "12", "9053"]


@pytest.fixture(scope="module")
def model(load):
    return load("digits")


def pdf_of_sizes(*sizes):
    document, file = pypdfium2.PdfDocument.new(), io.BytesIO()
    for size in sizes:
        document.new_page(*size)
    document.save(file)
    return file.getvalue()


@pytest.mark.parametrize("name", ["scan.PDF", "scan.tiff", "scan"])
def test_every_page_is_read_from_a_path_or_from_bytes(model, tmp_path, name):
    (path := tmp_path / name).write_bytes(paged(TEXTS, "TIFF" if "tiff" in name else "PDF"))
    for picture, source in ((path, str(path)), (path.read_bytes(), None)):
        found = [
            (each.source, each.page, each.text, each.warnings) for each in model.predict(picture, "row", pages="all")
        ]
        assert found == [(source, page, text, []) for page, text in enumerate(TEXTS, 1)]


@pytest.mark.parametrize("file_format", ["PDF", "TIFF"])
def test_the_first_page_alone_is_read_with_a_warning(model, file_format):
    several, single = model.predict([paged(TEXTS, file_format), paged(["407"], file_format)], "row", pages="first")
    assert (several.text, several.page, codes(several), codes(single)) == ("407", None, ["multiple_pages"], [])
    assert "has 3 pages" in several.warnings[0].message


@pytest.mark.parametrize("file_format", ["PDF", "TIFF"])
def test_with_no_option_a_file_of_pages_is_one_document(model, file_format):
    several, single = model.predict([paged(TEXTS, file_format), paged(["407"], file_format)])
    assert (several.kind, several.text, several.labels) == ("document", "407\f12\f9053", list("".join(TEXTS)))
    assert [(each.page, each.kind, each.text) for each in several.pages] == [
        (n, "number", t) for n, t in enumerate(TEXTS, 1)
    ]
    assert several.confidence == pytest.approx(math.prod(each.confidence for each in several.pages), abs=1e-5)
    assert (single.kind, single.page, single.pages, several.warnings) == ("number", None, None, [])


def test_a_document_names_its_bad_page_and_is_not_sure(model):
    document = model.predict(paged(TEXTS, "TIFF")[:-5000])
    assert (document.text, document.confidence, codes(document)) == ("407\f12\f", 0, ["damaged_image"])
    assert document.warnings[0].message.startswith("page 3: ")


@pytest.mark.parametrize("resolution", [72, 300])
def test_a_scan_in_a_pdf_keeps_its_own_pixels(model, resolution):
    inside, alone = model.predict([paged(["407"], "PDF", resolution=resolution), scanned(number("407"))], "row")
    assert inside.boxes[2] == pytest.approx(alone.boxes[2], abs=2)


def test_a_bad_file_or_page_costs_one_answer(model):
    pdf, tiff = paged(TEXTS, "PDF"), paged(TEXTS, "TIFF")
    pictures = [
        with_password(pdf),
        pdf[:200],
        tiff[:-5000],
        pdf_of_sizes((14_000, 14_000), (200, 200)),
        scanned(number("12")),
    ]
    found = [
        (each.page, each.error.code if each.error else each.text)
        for each in model.predict(pictures, "row", pages="all")
    ]
    assert found == [
        *[(None, "encrypted_file"), (None, "damaged_image")],
        *[(1, "407"), (2, "12"), (3, "damaged_image")],
        *[(1, "too_many_pixels"), (2, ""), (1, "12")],
    ]


def test_too_many_pages_are_refused_before_any_is_read(model):
    dot = Image.new("1", (1, 1))
    dot.save(tiff := io.BytesIO(), "TIFF", save_all=True, append_images=[dot] * 3)
    pdf = pdf_of_sizes(*[(10, 10)] * (MAX_PAGES + 1))
    assert [each.error and each.error.code for each in model.predict([pdf, tiff.getvalue()], pages="all")] == [
        "too_many_pages",
        *[None] * 4,
    ]
    assert codes(model.predict(pdf, pages="first")) == ["multiple_pages"]
    with pytest.raises(CapsserveError, match="choose first or all"):
        model.predict(pdf, pages="2")


def test_threads_can_read_pdfs_at_once(model):
    with ThreadPoolExecutor(6) as threads:
        answers = threads.map(lambda text: model.predict(paged([text] * 4, "PDF"), "row", pages="all"), TEXTS * 4)
    assert [[each.text for each in pages] for pages in answers] == [[text] * 4 for text in TEXTS * 4]


def test_the_command_gives_a_row_for_every_page(tmp_path):
    (tmp_path / "scan.pdf").write_bytes(paged(TEXTS, "PDF"))
    assert "(page 3): 9053" in run_cli("predict", tmp_path / "scan.pdf").stdout
    printed = run_cli("predict", tmp_path / "scan.pdf", "--json").stdout
    assert [(each["page"], each["text"]) for each in map(json.loads, printed.splitlines())] == list(enumerate(TEXTS, 1))
