"""A template's regions on a page: where the template says, or where the page's own print puts them."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ..images.alignment import SIDE, Shares
from ..images.boxes import box_around
from ..images.decode import Decoded
from ..images.meshes import Mesh
from ..images.notices import Notice, PictureError
from ..images.pixels import grey_of
from ..images.planes import Array, Box, window
from ..images.printed_form import Form
from ..images.settings import Limits
from ..images.tiles import Finder
from .field import Frame
from .template import Region, Template, reference_content

_FIELD_HEIGHT = 120  # A large page is decoded finely enough to give its lowest field this many pixels.
FINEST_PAGE = 2400  # But at no more than about this longer side.
_OTHER_SHAPE = 0.04  # The difference in width to height that cropping a scan does not explain.
_LEAST_SHOWN = 0.15  # The share of a field that must be in the picture for it to be read.
_LOST_RIM = 0.15  # Of a field's shorter side. The picture's edge may take that much and leave the writing whole.

_OTHER_PRINT = Notice(
    "page_mismatch", "its printed words are not all those of the template's form: it may be another page"
)


class Cut(NamedTuple):
    pixels: Array
    frame: Frame


@dataclass(frozen=True)
class Sheet:
    """A page that lies as its template does. Only a view of the picture is kept."""

    page: Array
    picture_size: tuple[int, int]
    size: tuple[int, int]
    boxes: list[Box]  # One for each region, on the sheet.
    warnings: list[Notice]
    mesh: Mesh | None = None  # Without one, the sheet is the page as it is.
    form: Form | None = None

    def cut(self, box: Box) -> Cut:
        """As much of the box as is on the sheet."""
        x, y, width, height = box = self.within(box)
        to_shares = np.diag([1 / self.size[0], 1 / self.size[1], 1]) @ [[1, 0, x], [0, 1, y], [0, 0, 1]]
        if self.mesh is None:
            return Cut(self.page[window(box)], Frame(self.picture_size, np.diag([*self.picture_size, 1]) @ to_shares))
        start, end = np.divide([(x, y), (x + width, y + height)], self.size)
        return Cut(
            self.mesh.cut(self.page, start, end, (width, height)), Frame(self.picture_size, to_shares, self.mesh)
        )

    def within(self, box: Box) -> Box:
        x, y, width, height = box
        left, top = min(max(0, x), self.size[0]), min(max(0, y), self.size[1])
        return left, top, max(0, min(x + width, self.size[0]) - left), max(0, min(y + height, self.size[1]) - top)

    def blank(self, region: int) -> Array | None:
        return self.form.blank(region) if self.form else None

    def in_picture(self, region: int) -> list[int]:
        return list(box_around(self._corners[region] * self.picture_size, self.picture_size))

    def is_outside(self, region: int) -> bool:
        whole, shown = self._spans[:, region]
        return not min(self.within(self.boxes[region])[2:]) or bool(
            self.mesh and shown.prod() <= _LEAST_SHOWN * whole.prod()
        )

    def is_cut_off(self, region: int) -> bool:
        """A region that is larger than the picture every way stands for all of it."""
        whole, shown = self._spans[:, region]
        lost = (whole - shown) * self.page.shape[1::-1] > _LOST_RIM * min(self.boxes[region][2:])
        return bool((lost & (shown < 1)).any())

    @functools.cached_property
    def _corners(self) -> Array:
        """Of each region, in shares of the page."""
        boxes = np.reshape(self.boxes, (-1, 2, 1, 2)) / self.size
        corners: Array = boxes[:, 0] + boxes[:, 1] * [(0, 0), (1, 0), (0, 1), (1, 1)]
        return self.mesh(corners) if self.mesh else corners

    @functools.cached_property
    def _spans(self) -> Array:
        """Across and down: of each region, and of what the picture shows of it."""
        return np.array([np.ptp(self._corners, axis=1), np.ptp(self._corners.clip(0, 1), axis=1)])


def lay_out(decoded: Decoded, template: Template, limits: Limits, finder: Finder | None = None) -> Sheet:
    """With a `finder`, the page's print is compared with the form's."""
    picture_size, form = decoded.region[2:], _form(template, limits) if template.reference else None
    shares = form.fields if form else _in_shares(template.regions, template.page_size or picture_size)
    page = _finely_enough(decoded, shares)
    size, mesh, warnings = (page.shape[1], len(page)), None, _shape_warnings(decoded, template)
    if form:
        mesh = form.align(grey := grey_of(page))
        area = cv2.contourArea((mesh(np.array([(0, 0), (1, 0), (1, 1), (0, 1)])) * size).astype(np.float32))
        scale = min(math.sqrt(area / math.prod(form.size)), 2 * max(size) / max(form.size))
        size = max(1, round(scale * form.size[0])), max(1, round(scale * form.size[1]))
        warnings = [_OTHER_PRINT] if finder and form.has_other_words(grey, mesh, finder) else []
    return Sheet(page, picture_size, size, [_in_pixels(each, size) for each in shares], warnings, mesh, form)


def cut_fields(decoded: Decoded, template: Template, limits: Limits) -> Iterator[Cut | None]:
    """None stands for a region that is outside the picture."""
    sheet = lay_out(decoded, template, limits)
    for index, box in enumerate(sheet.boxes):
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
def _form(template: Template, limits: Limits) -> Form:
    assert template.reference is not None
    try:
        picture = Decoded(reference_content(template.reference), limits)
        boxes = _in_shares(template.regions, template.page_size or picture.region[2:])
        form = Form(picture, boxes)
    except PictureError as error:
        raise PictureError(error.code, f"cannot be aligned: the template's reference {error}") from error
    if not form.has_print:
        raise PictureError("page_mismatch", "cannot be aligned: next to nothing is printed on the template's reference")
    return form


def _in_shares(regions: tuple[Region, ...], page: tuple[int, int]) -> list[Shares]:
    return [(x / page[0], y / page[1], w / page[0], h / page[1]) for x, y, w, h in (each.box for each in regions)]


def _in_pixels(shares: Shares, size: tuple[int, int]) -> Box:
    x, y, width, height = shares
    left, top = round(x * size[0]), round(y * size[1])
    return left, top, max(1, round((x + width) * size[0]) - left), max(1, round((y + height) * size[1]) - top)


def _finely_enough(decoded: Decoded, boxes: Sequence[Shares]) -> Array:
    scale = _FIELD_HEIGHT / (min(box[3] for box in boxes) * decoded.size[1])
    return decoded.view(max(SIDE, min(FINEST_PAGE, round(scale * max(decoded.size)))))
