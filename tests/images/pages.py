"""Pages drawn for the tests: clear MNIST digits, and what a form prints."""

import functools
import io

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.support import encode, sample_digits

# The sample's first clear digit of each class.
_CLEAR = {"0": 3, "1": 2, "2": 1, "3": 30, "4": 4, "5": 23, "6": 21, "7": 0, "8": 84, "9": 12}


@functools.cache
def glyph(digit, height=50):
    """Darkness from 0 to 1, cut to the ink."""
    image = sample_digits()[0][_CLEAR[digit]]
    x, y, width, rows = cv2.boundingRect(image)
    size = round(width * height / rows), height
    return cv2.resize(image[y : y + rows, x : x + width] / np.float32(255), size, interpolation=cv2.INTER_CUBIC).clip(
        0, 1
    )


def blank(width, height):
    return np.zeros((height, width), np.float32)


def write(page, text, x, y, pitch=50, height=50):
    """Centre a digit on every `pitch` pixels from x, with their tops at y. A space leaves its place empty."""
    for index, digit in enumerate(text):
        if digit != " ":
            ink = glyph(digit, height)
            left = x + index * pitch - ink.shape[1] // 2
            under = page[y : y + height, left : left + ink.shape[1]]
            np.maximum(under, ink, out=under)
    return page


def number(text, pitch=50):
    return write(blank(pitch * len(text) + 60, 110), text, 30 + pitch // 2, 30, pitch)


def print_frame(page, kind, cells, x=20, y=20, side=70, level=1.0):
    right, bottom = x + cells * side, y + side
    for left in range(x, right, side):
        if kind == "cells":
            cv2.rectangle(page, (left, y), (left + side, bottom), level, 2)
        elif kind == "boxes":
            cv2.rectangle(page, (left + 5, y), (left + side - 5, bottom), level, 1)
        elif kind == "rounded":
            inside = cv2.rectangle(np.zeros_like(page), (left + 13, y + 8), (left + side - 13, bottom - 8), 1, -1)
            outer, inner = (cv2.dilate(inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (n, n))) for n in (19, 15))
            np.maximum(page, level * (outer - inner), out=page)
    if kind in ("comb", "line"):
        cv2.line(page, (x, bottom), (right, bottom), level, 2)
    if kind == "comb":
        for left in range(x, right + 1, side):
            cv2.line(page, (left, bottom), (left, bottom - 20), level, 2)
    if kind == "dashed":
        for left in range(x, right, 8):
            cv2.line(page, (left, bottom), (left + 3, bottom), level, 1)
    return page


def print_text(page, text, x, y, size):
    lettering = Image.new("L", page.shape[::-1])
    ImageDraw.Draw(lettering).text((x, y), text, 255, ImageFont.load_default(size))
    return np.maximum(page, np.asarray(lettering) / np.float32(255), out=page)


def form(text, kind, drop=0, level=1.0):
    """A digit in each cell. With a `drop` of 12 they touch the line under them."""
    page = print_frame(blank(70 * len(text) + 40, 120), kind, len(text), level=level)
    return write(page, text, 55, 30 + drop, 70)


def table(rows, ruled=True):
    """Cells of 160 by 64 pixels, from 40, 40, with a number in the middle of each."""
    page = blank(80 + 160 * len(rows[0]), 80 + 64 * len(rows))
    for top, row in zip(range(40, len(page), 64), rows, strict=False):
        for left, text in zip(range(40, page.shape[1], 160), row, strict=False):
            write(page, text, left + 80 - 15 * (len(text) - 1), top + 15, 30, 34)
            if ruled:
                cv2.rectangle(page, (left, top), (left + 160, top + 64), 0.8, 2)
    return page


def turned(page, degrees):
    page = np.pad(page, page.shape[1] // 6)
    return cv2.warpAffine(page, cv2.getRotationMatrix2D(np.divide(page.shape[::-1], 2), degrees, 1), page.shape[::-1])


def scanned(page):
    return encode((255 * (1 - page)).astype(np.uint8))


def codes(prediction):
    return [warning.code for warning in prediction.warnings]


_SIGN_STROKES = {
    ".": [[(0, 77), (1, 78)]],
    ",": [[(3, 74), (1, 83), (-4, 91)]],
    "-": [[(-11, 56), (11, 55)]],
    "+": [[(-13, 56), (13, 55)], [(0, 42), (0, 69)]],
    "/": [[(13, 20), (-13, 90)]],
    ":": [[(0, 46), (1, 47)], [(0, 70), (1, 71)]],
    "$": [[(12, 39), (0, 35), (-12, 44), (0, 55), (12, 65), (0, 75), (-13, 70)], [(1, 25), (-1, 86)]],
}


def signed(text):
    """A number with signs, on a page 320 pixels wide or more."""
    page, x = blank(max(320, 50 * len(text) + 60), 110), 25
    for character in text:
        pitch = 24 if character in ".,:" else 46
        if character.isdigit():
            write(page, character, x + pitch // 2, 30)
        else:
            strokes = [np.add(stroke, (x + pitch // 2, 0)) for stroke in _SIGN_STROKES[character]]
            cv2.polylines(page, strokes, False, 1, 6 if character in ".:" else 4)
        x += pitch
    return page


def paged(texts, file_format, **options):
    """A PDF or a TIFF with a number on each page."""
    first, *others = (Image.open(io.BytesIO(scanned(number(text)))) for text in texts)
    first.save(file := io.BytesIO(), file_format, save_all=True, append_images=others, **options)
    return file.getvalue()


def with_password(pdf):
    """Only its trailer says so, which is enough for a reader to ask for one."""
    entry = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >>\n/Root" % (b"11" * 32, b"22" * 32)
    return pdf.replace(b"/Root", entry)
