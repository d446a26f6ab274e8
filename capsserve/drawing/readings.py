"""Draw on a page what was read on it: its tables' cells, its fields and its numbers."""

from PIL import Image, ImageDraw, ImageFont

from capsserve.images.decode import Decoded
from capsserve.images.notices import SURE
from capsserve.prediction import Prediction
from capsserve.reading.template import Template
from capsserve.review.items import Item, items_of
from capsserve.review.upright import UprightPage

from .page import MUTED, PAPER, Colour

_SIDE, _LEAST_SIDE = 2000, 1100
_SURE, _DOUBTFUL, _BROKEN = (31, 87, 201), (190, 105, 0), (200, 30, 40)
_SPELLED = str.maketrans({"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "€": "E"})  # Pillow's own font lacks them.


def draw_readings(picture: Decoded, prediction: Prediction, template: Template | None) -> Image.Image:
    record = prediction.to_dict()
    page = UprightPage.of(picture, record, _SIDE)
    zoom = max(1, _LEAST_SIDE // max(page.image.size) + 1)
    page = UprightPage(
        page.image.convert("RGB").resize((zoom * page.image.width, zoom * page.image.height)),
        page.quarters,
        page.picture_size,
    )
    draw = ImageDraw.Draw(page.image, "RGBA")
    boxes = [(item, page.box(item.box)) for item in items_of(record, template).items if item.box]
    for item, (x, y, width, height) in boxes:
        draw.rectangle(
            (x, y, x + width, y + height), (*_colour(item), 12 if item.confidence >= SURE else 45), _colour(item), 2
        )
    for item, (x, y, width, height) in boxes:
        if item.text:
            font = ImageFont.load_default(min(40, max(12, round(0.36 * min(height, width)))))
            corner, anchor = (
                ((x + width - 3, y + 3), "rt") if item.is_cell or template or y < 30 else ((x + 2, y - 3), "lb")
            )
            left, top, right, bottom = draw.textbbox(corner, text := item.text.translate(_SPELLED), font, anchor)
            draw.rectangle((left - 2, top - 2, right + 2, bottom + 2), (*_colour(item), 225))
            draw.text(corner, text, PAPER, font, anchor)
    return page.image


def _colour(item: Item) -> Colour:
    if any(warning["code"] == "sum_mismatch" for warning in item.answer["warnings"]):
        return _BROKEN
    return _DOUBTFUL if item.confidence < SURE else MUTED if item.holds_words else _SURE
