"""Draw a template's regions on its form, each with its name."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from capsserve.images.boxes import place
from capsserve.images.decode import Decoded
from capsserve.reading.template import Region

from .page import MUTED, PAPER

_SIDE = 1600
_WANTED = (200, 30, 90)


def draw_regions(form: Decoded, regions: Sequence[Region], wanted: Sequence[bool]) -> Image.Image:
    """Regions that are not `wanted` are grey."""
    page = Image.fromarray(form.view(_SIDE)).convert("RGB")
    draw = ImageDraw.Draw(page, "RGBA")
    for region, is_wanted in zip(regions, wanted, strict=True):
        x, y, width, height = place(region.box, form.region[2:], (0, 0, *page.size))
        colour, font = _WANTED if is_wanted else MUTED, ImageFont.load_default(max(11, min(height // 3, width // 5)))
        draw.rectangle((x, y, x + width, y + height), (*colour, 25), colour, 2)
        left, top, right, bottom = draw.textbbox(corner := (x + width - 3, y + 2), region.name, font, "rt")
        draw.rectangle((left - 3, top - 2, right + 3, bottom + 2), colour)
        draw.text(corner, region.name, PAPER, font, "rt")
    return page
