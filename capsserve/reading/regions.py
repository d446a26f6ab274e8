"""Cut a template's regions out of a page: where the template says, or where the page's own print puts them."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..images.alignment import Form, cut_field
from ..images.boxes import mapped_corners
from ..images.decode import Decoded
from ..images.notices import Notice, PictureError
from ..images.planes import Array
from ..images.settings import Limits
from .template import Region, Template, reference_content

_FIELD_HEIGHT = 120  # A large page is decoded finely enough to give its lowest field this many pixels.
FINEST_PAGE = 2400  # But at no more than about this longer side.
_OTHER_SHAPE = 0.04  # The difference in width to height that cropping a scan does not explain.
_LEAST_SHOWN = 0.5  # The share of an aligned field that must be in the picture.

_Shares = tuple[float, float, float, float]  # A box, in shares of the page's width and height.


class Cut(NamedTuple):
    pixels: Array
    to_picture: Array  # A homography from them to the user's own pixels.


def cut_fields(decoded: Decoded, template: Template, limits: Limits) -> Iterator[Cut | None]:
    """None stands for a region that is outside the picture. Only a view of the page is kept, not `decoded`."""
    size = decoded.region[2:]
    if template.reference is None:
        boxes = _in_shares(template.regions, template.page_size or size)
        page = _finely_enough(decoded, boxes, grey=False)
        return (_straight(page, box, size) for box in boxes)
    form, boxes = _form(template, limits)
    if (alignment := form.align(decoded)) is None:
        raise PictureError("page_mismatch", "does not look like the template's form: check that it is the right page")
    page = _finely_enough(decoded, boxes, grey=True)
    return (
        _warped(page, alignment.around(x + w / 2, y + h / 2) @ np.array([[w, 0, x], [0, h, y], [0, 0, 1]]), size)
        for x, y, w, h in boxes
    )


def shape_warnings(decoded: Decoded, template: Template) -> list[Notice]:
    if template.reference or not template.page_size:
        return []
    (width, height), (expected_width, expected_height) = decoded.size, template.page_size
    # A fax's template may have been measured in its own pixels, which are not square.
    shapes = width / height, decoded.region[2] / decoded.region[3]
    if any(abs(math.log(shape * expected_height / expected_width)) < _OTHER_SHAPE for shape in shapes):
        return []
    message = (
        f"the page is {width}x{height} pixels, another shape than the template's {expected_width}x{expected_height}, "
        "so the regions may miss their fields: give the template a reference"
    )
    return [Notice("page_mismatch", message)]


@functools.lru_cache(8)
def _form(template: Template, limits: Limits) -> tuple[Form, list[_Shares]]:
    assert template.reference is not None
    try:
        picture = Decoded(reference_content(template.reference), limits)
        boxes = _in_shares(template.regions, template.page_size or picture.region[2:])
        form = Form(picture, boxes)
    except PictureError as error:
        raise PictureError(error.code, f"cannot be aligned: the template's reference {error}") from error
    if not form.has_print:
        raise PictureError("page_mismatch", "cannot be aligned: next to nothing is printed on the template's reference")
    return form, boxes


def _in_shares(regions: tuple[Region, ...], page: tuple[int, int]) -> list[_Shares]:
    return [(x / page[0], y / page[1], w / page[0], h / page[1]) for x, y, w, h in (each.box for each in regions)]


def _finely_enough(decoded: Decoded, boxes: list[_Shares], grey: bool) -> Array:
    scale = _FIELD_HEIGHT / (min(box[3] for box in boxes) * decoded.size[1])
    return decoded.view(max(1, min(FINEST_PAGE, round(scale * max(decoded.size)))), grey)


def _straight(page: Array, box: _Shares, size: tuple[int, int]) -> Cut | None:
    (x, y, width, height), (rows, columns) = box, page.shape[:2]
    left, top = round(x * columns), round(y * rows)
    pixels = page[top : max(top + 1, round((y + height) * rows)), left : max(left + 1, round((x + width) * columns))]
    across, down = size[0] / columns, size[1] / rows
    return (
        Cut(pixels, np.array([[across, 0, left * across], [0, down, top * down], [0, 0, 1]])) if pixels.size else None
    )


def _warped(page: Array, to_page: Array, size: tuple[int, int]) -> Cut | None:
    corners = mapped_corners((0, 0, 1, 1), to_page)
    if not np.prod(np.ptp(corners.clip(0, 1), axis=0)) > _LEAST_SHOWN * np.prod(np.ptp(corners, axis=0)):
        return None
    top_left, top_right, _, bottom_left = corners * page.shape[::-1]
    width, height = (max(1, round(math.dist(top_left, corner))) for corner in (top_right, bottom_left))
    to_picture = np.diag([*size, 1]) @ to_page @ np.diag([1 / width, 1 / height, 1])
    return Cut(cut_field(page, to_page, (width, height)), to_picture)
