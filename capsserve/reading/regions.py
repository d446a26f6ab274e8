"""A template's regions on a page: where the template says, or where the page's own print puts them."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ..images.alignment import Form, Shares, cut_field
from ..images.boxes import mapped_corners
from ..images.decode import Decoded
from ..images.notices import Notice, PictureError
from ..images.planes import Array, Box, window
from ..images.settings import Limits
from ..images.tiles import Finder
from .template import Region, Template, reference_content

_FIELD_HEIGHT = 120  # A large page is decoded finely enough to give its lowest field this many pixels.
FINEST_PAGE = 2400  # But at no more than about this longer side.
_OTHER_SHAPE = 0.04  # The difference in width to height that cropping a scan does not explain.
_LEAST_SHOWN = 0.15  # The share of a field that must be in the picture for it to be read.
_LOST_RIM = 0.3  # Of a field's shorter side. The picture's edge may take that much and leave the writing whole.

_OTHER_PRINT = Notice("page_mismatch", "its printed words are not all those of the template's form: it may be another page")


class Cut(NamedTuple):
    pixels: Array
    to_picture: Array  # A homography from them to the user's own pixels.


@dataclass(frozen=True)
class Sheet:
    """A page that lies as its template does. Only a view of the picture is kept."""

    page: Array
    picture_size: tuple[int, int]
    size: tuple[int, int]
    boxes: list[Box]  # One for each region, on the sheet.
    warnings: list[Notice]
    to_page: Array | None = None  # From shares of the sheet to those of the page, unless they are the same.
    form: Form | None = None
    shares: Sequence[Shares] = ()  # The regions on that form.

    def cut(self, box: Box) -> Cut:
        """Of a page that is not aligned, the box must lie within it."""
        x, y, width, height = box
        placing = np.diag([1 / self.size[0], 1 / self.size[1], 1]) @ [[1, 0, x], [0, 1, y], [0, 0, 1]]
        if self.to_page is None:
            return Cut(self.page[window(box)], np.diag([*self.picture_size, 1]) @ placing)
        pixels = cut_field(self.page, self.to_page @ placing @ np.diag([width, height, 1]), (width, height))
        return Cut(pixels, np.diag([*self.picture_size, 1]) @ self.to_page @ placing)

    def within(self, box: Box) -> Box:
        """As much of a box as is on the sheet."""
        (left, top), (right, bottom) = np.cumsum(np.reshape(box, (2, 2)), axis=0).clip(0, self.size).tolist()
        return left, top, right - left, bottom - top

    def blank(self, region: int) -> Array | None:
        return self.form.blank(self.shares[region]) if self.form else None

    def is_outside(self, region: int) -> bool:
        whole, shown = self._spans(region)
        return not (shown.prod() > _LEAST_SHOWN * whole.prod() or self.to_page is None) or not min(self.within(self.boxes[region])[2:])

    def is_cut_off(self, region: int) -> bool:
        whole, shown = self._spans(region)
        return bool(((whole - shown) * self.page.shape[1::-1] > _LOST_RIM * min(self.boxes[region][2:])).any())

    def _spans(self, region: int) -> tuple[Array, Array]:
        """Across and down, in shares of the page: of the region, and of what the picture shows of it."""
        shares = np.divide(self.boxes[region], self.size * 2).tolist()
        corners = mapped_corners(shares, np.eye(3) if self.to_page is None else self.to_page)
        return np.ptp(corners, axis=0), np.ptp(corners.clip(0, 1), axis=0)


def lay_out(decoded: Decoded, template: Template, limits: Limits, finder: Finder | None = None) -> Sheet:
    """With a `finder`, the page's print is compared with the form's."""
    picture_size = decoded.region[2:]
    if template.reference is None:
        shares = _in_shares(template.regions, template.page_size or picture_size)
        page = _finely_enough(decoded, shares)
        size = page.shape[1], len(page)
        return Sheet(page, picture_size, size, [_in_pixels(each, size) for each in shares], _shape_warnings(decoded, template))
    form, shares = _form(template, limits)
    alignment = form.align(decoded)
    page = _finely_enough(decoded, shares)
    area = cv2.contourArea((mapped_corners((0, 0, 1, 1), alignment.homography) * page.shape[1::-1]).astype(np.float32))
    scale = min(math.sqrt(area / math.prod(form.size)), 2 * max(page.shape) / max(form.size))
    size = max(1, round(scale * form.size[0])), max(1, round(scale * form.size[1]))
    boxes = [_in_pixels(alignment.moved(each), size) for each in shares]
    warnings = [_OTHER_PRINT] if finder and form.has_other_words(page, alignment, finder) else []
    return Sheet(page, picture_size, size, boxes, warnings, alignment.homography, form, shares)


def cut_fields(decoded: Decoded, template: Template, limits: Limits, margin: float = 0.0) -> Iterator[Cut | None]:
    """With `margin` times its height around each. None stands for a region that is outside the picture."""
    sheet = lay_out(decoded, template, limits)
    for index, (x, y, width, height) in enumerate(sheet.boxes):
        rim = round(margin * min(width, height))
        box = sheet.within((x - rim, y - rim, width + 2 * rim, height + 2 * rim))
        yield None if sheet.is_outside(index) else sheet.cut(box)


def _shape_warnings(decoded: Decoded, template: Template) -> list[Notice]:
    if not template.page_size:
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
def _form(template: Template, limits: Limits) -> tuple[Form, list[Shares]]:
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


def _in_shares(regions: tuple[Region, ...], page: tuple[int, int]) -> list[Shares]:
    return [(x / page[0], y / page[1], w / page[0], h / page[1]) for x, y, w, h in (each.box for each in regions)]


def _in_pixels(shares: Shares, size: tuple[int, int]) -> Box:
    x, y, width, height = shares
    left, top = round(x * size[0]), round(y * size[1])
    return left, top, max(1, round((x + width) * size[0]) - left), max(1, round((y + height) * size[1]) - top)


def _finely_enough(decoded: Decoded, boxes: list[Shares]) -> Array:
    scale = _FIELD_HEIGHT / (min(box[3] for box in boxes) * decoded.size[1])
    return decoded.view(max(1, min(FINEST_PAGE, round(scale * max(decoded.size)))))
