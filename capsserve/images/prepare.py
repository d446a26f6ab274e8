"""The whole way from a picture to a model's input."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from .decode import Decoded, Picture
from .ink import locate_writing
from .mnist_style import as_mnist, has_mnist_size
from .notices import DOUBTFUL, SEVERAL_DIGITS, SEVERAL_LINES, Notice, PictureError, too_many_digits
from .page import cut_out, place
from .pieces import Piece, divide
from .planes import Array, Box, grey_of
from .render import render
from .row import locate_row
from .settings import MAX_ROW_DIGITS, Limits, Preparation

InputSize = tuple[int, int, int]

_FIELD_HEIGHT = 120  # A large page is decoded finely enough to give its lowest field this many pixels.


@dataclass(frozen=True)
class Prepared:
    source: str | None
    inputs: NDArray[np.float32]  # [N, C, H, W]. N is 1; or one for each piece of a row; or 0 after an error.
    box: Box = (0, 0, 0, 0)  # Of the writing, in the upright picture.
    blank: bool = False  # No writing was found.
    warnings: tuple[Notice, ...] = ()
    max_confidence: float = 1.0  # Lower where the picture holds more than the model can read.
    error: Notice | None = None
    pieces: tuple[Piece, ...] = ()  # Of a row.
    signs: tuple[Box, ...] = ()  # Marks in a row that are no digits.
    fields: tuple["Prepared", ...] = ()  # One for each region; `inputs` then holds all of theirs.


@dataclass(frozen=True)
class Regions:
    boxes: Sequence[Box]
    rows: Sequence[bool]  # Whether each holds a row.
    page_size: tuple[int, int] | None = None  # What the boxes were measured on, if not the picture itself.


def prepare(
    picture: Picture,
    input_size: InputSize,
    preparation: Preparation,
    *,
    raw: bool = False,
    row: bool = False,
    regions: Regions | None = None,
    limits: Limits = Limits(),  # noqa: B008 - frozen
    source: str | None = None,
) -> Prepared:
    """A picture that cannot be read comes back with an `error` that names it."""
    if source is None and isinstance(picture, str | os.PathLike):
        source = os.fsdecode(picture)
    try:
        decoded = Decoded(picture, limits)
        if regions:
            prepared = _fields(decoded, input_size, preparation, regions, limits)
        elif row:
            prepared = _row(decoded, input_size, preparation)
        elif raw or preparation.method == "resize":
            pixels = _unscaled(decoded, input_size) if raw else _resized(decoded, input_size)
            prepared = Prepared(None, _centred(pixels, input_size), (0, 0, *decoded.size))
        else:
            prepared = _normalised(decoded, input_size, preparation)
    except PictureError as error:
        return _failed(source, error.about(source), input_size)
    if source is None and not decoded.warnings:
        return prepared
    return replace(prepared, source=source, warnings=(*decoded.warnings, *prepared.warnings))


def _failed(source: str | None, error: Notice, input_size: InputSize) -> Prepared:
    return Prepared(source, np.empty((0, *input_size), np.float32), error=error)


def _normalised(decoded: Decoded, input_size: InputSize, preparation: Preparation) -> Prepared:
    _, height, width = input_size
    if has_mnist_size(decoded.size, height, width) and (ready := as_mnist(decoded.view(max(decoded.size)))):
        return Prepared(None, _centred(ready[0], input_size), ready[1])
    writing = locate_writing(decoded)
    if writing is None:
        return Prepared(None, np.zeros((1, *input_size), np.float32), (0, 0, *decoded.size), blank=True)
    prepared = Prepared(None, _rendered([writing.ink], input_size, preparation), writing.box)
    return _doubted(prepared, SEVERAL_DIGITS) if writing.several_digits else prepared


def _row(decoded: Decoded, input_size: InputSize, preparation: Preparation) -> Prepared:
    row = locate_row(decoded)
    if row is None:
        return Prepared(None, _rendered([], input_size, preparation), blank=True)
    # Broken digits count twice and touching ones once, so the exact count has to wait for the model.
    if len(row.digits) > 1.5 * MAX_ROW_DIGITS or sum(d.width for d in row.digits) > 1.5 * MAX_ROW_DIGITS * row.height:
        raise too_many_digits()
    pieces = divide(row)
    inputs = _rendered([ink for _, ink in pieces], input_size, preparation)
    prepared = Prepared(None, inputs, pieces=tuple(piece for piece, _ in pieces), signs=tuple(row.signs))
    return _doubted(prepared, SEVERAL_LINES) if row.several_lines else prepared


def _fields(
    decoded: Decoded, input_size: InputSize, preparation: Preparation, regions: Regions, limits: Limits
) -> Prepared:
    page = (regions.page_size or decoded.size)[::-1]
    boxes = [place(box, page, (0, 0, *decoded.size)) for box in regions.boxes]
    cuts = cut_out(decoded, boxes, _FIELD_HEIGHT / min(box[3] for box in boxes))
    fields = []
    for (pixels, region), row in zip(cuts, regions.rows, strict=True):
        if pixels.size:
            field = prepare(pixels, input_size, preparation, row=row, limits=limits)
            fields.append(_moved(field, pixels.shape, region))
        else:
            message = "the region lies outside the picture, which is {}x{} pixels".format(*decoded.size)
            fields.append(_failed(None, Notice("region_outside", message), input_size))
    return Prepared(None, np.concatenate([field.inputs for field in fields]), fields=tuple(fields))


def _moved(field: Prepared, shape: tuple[int, ...], region: Box) -> Prepared:
    """With its boxes in the whole picture."""
    pieces = tuple(replace(piece, box=place(piece.box, shape, region)) for piece in field.pieces)
    signs = tuple(place(sign, shape, region) for sign in field.signs)
    return replace(field, box=place(field.box, shape, region), pieces=pieces, signs=signs)


def _doubted(prepared: Prepared, warning: Notice) -> Prepared:
    return replace(prepared, warnings=(warning,), max_confidence=DOUBTFUL)


def _rendered(inks: Sequence[Array], input_size: InputSize, preparation: Preparation) -> NDArray[np.float32]:
    inputs = np.zeros((len(inks), *input_size), np.float32)
    for image, ink in zip(inputs, inks, strict=True):
        image[:] = render(ink, *input_size[1:], preparation)
    return inputs


def _unscaled(decoded: Decoded, input_size: InputSize) -> Array:
    (_, height, width), (picture_width, picture_height) = input_size, decoded.size
    if picture_width > width or picture_height > height:
        raise PictureError(
            "too_large_for_raw",
            f"is {picture_width}x{picture_height} pixels, larger than the model's {width}x{height} input: "
            "raw pictures are never rescaled, so leave raw off",
        )
    return decoded.view(max(decoded.size))


def _resized(decoded: Decoded, input_size: InputSize) -> Array:
    _, height, width = input_size
    return cv2.resize(decoded.view(4 * max(height, width)), (width, height), interpolation=cv2.INTER_AREA)


def _centred(pixels: Array, input_size: InputSize) -> NDArray[np.float32]:
    """8-bit pixels in the middle of a black batch of one."""
    channels, height, width = input_size
    planes = pixels.transpose(2, 0, 1) if pixels.ndim == 3 and channels == 3 else grey_of(pixels)
    rows, columns = pixels.shape[:2]
    top, left = (height - rows) // 2, (width - columns) // 2
    inputs = np.zeros((1, *input_size), np.float32)
    inputs[0, :, top : top + rows, left : left + columns] = planes / np.float32(255)
    return inputs
