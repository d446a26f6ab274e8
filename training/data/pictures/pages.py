"""Imitate a photo or a scan of ink on paper."""

import io

import cv2
import numpy as np
from PIL import Image

from capsserve.images.planes import Array, bounds


def lay_out(layers: Array, rng: np.random.Generator) -> Array:
    """Put ink [layers, H, W] somewhere on a page, with anything from no margin to a wide one."""
    size = max(layers.shape[1:])
    margins = (rng.uniform(0.1, 1, 4) * size * rng.choice([0.06, 0.35, 0.7, 1.1])).astype(int)
    return np.pad(layers, ((0, 0), (margins[0], margins[1]), (margins[2], margins[3])))


def scan(ink: Array, rng: np.random.Generator) -> bytes:
    """Dark ink on even paper, as a scanner or a drawing program saves it."""
    if rng.random() < 0.15:
        ink = ink > rng.uniform(0.3, 0.6)
    return _jpeg(rng.uniform(235, 255) * (1 - ink * rng.uniform(0.8, 1)), rng.integers(70, 96))


def photograph(ink: Array, rng: np.random.Generator) -> bytes:
    """Ink of uneven strength on shaded paper that may be ruled, framed, specked, or end at a table."""
    pressure = 1 - rng.uniform(0, 0.5) * _smooth_noise(ink.shape, 7, rng)
    darkness = ink * pressure * rng.uniform(0.3, 0.95)
    page: Array = 1 - darkness
    if rng.random() < 0.25:
        page *= 1 - _rules(ink.shape, rng) * rng.uniform(0.05, 0.35)
    if rng.random() < 0.2:
        page = np.minimum(page, 1 - _frame(ink, rng) * rng.uniform(0.3, 0.9))
    if rng.random() < 0.3:
        page *= 1 - specks(ink.shape, int(rng.integers(1, 12)), rng) * rng.uniform(0.2, 0.8)
    if rng.random() < 0.12:
        page *= 1 - _table(ink.shape, rng) * (1 - cv2.dilate(ink, np.ones((5, 5)))) * rng.uniform(0.3, 0.85)
    page *= rng.uniform(140, 255) * (1 - rng.uniform(0, 0.5) * _smooth_noise(ink.shape, 3, rng))
    page = cv2.GaussianBlur(page, (0, 0), rng.uniform(0.3, 1.1))
    return _jpeg(page + rng.standard_normal(ink.shape, np.float32) * rng.uniform(0, 4), rng.integers(50, 96))


def specks(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> Array:
    marks = np.zeros(shape, np.float32)
    for y, x in (rng.random((count, 2)) * shape).astype(int).tolist():
        cv2.circle(marks, (x, y), int(rng.uniform(0, 0.012) * max(shape) + 0.5), (1,), cv2.FILLED)
    return marks


def _smooth_noise(shape: tuple[int, ...], cells: int, rng: np.random.Generator) -> Array:
    return cv2.resize(rng.random((cells, cells), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)


def _across(shape: tuple[int, ...], angle: float) -> Array:
    """Each pixel's distance from a line through the centre."""
    rows, columns = (np.arange(length, dtype=np.float32) - length / 2 for length in shape)
    distance: Array = rows[:, None] * np.float32(np.cos(angle)) + columns * np.float32(np.sin(angle))
    return distance


def _rules(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    angle, spacing = rng.normal(0, 0.05), max(shape) * rng.uniform(0.08, 0.4)
    half_width = rng.uniform(0.8, 1.1) + max(shape) / 600
    turns = [0, np.pi / 2][: rng.integers(1, 3)]
    offsets = [(_across(shape, angle + turn) + rng.uniform(0, spacing)) % spacing - spacing / 2 for turn in turns]
    lines: Array = np.max([(half_width - np.abs(offset)).clip(0, 1) for offset in offsets], axis=0)
    return lines


def _frame(ink: Array, rng: np.random.Generator) -> Array:
    """A printed box that the writing may touch or cross. Erasing it leaves small scars."""
    x, y, width, height = bounds(ink > 0.3)
    left, top, right, bottom = (
        rng.uniform(-0.06, 0.25, 4) * height + (height - width) * np.array([0.4, 0] * 2)
    ).astype(int)
    corners = (x - int(left), y - int(top)), (x + width + int(right), y + height + int(bottom))
    return cv2.rectangle(np.zeros_like(ink), *corners, (1,), int(rng.integers(1, 3)))


def _table(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    distance = _across(shape, rng.integers(4) * np.pi / 2 + rng.normal(0, 0.1))
    table: Array = (distance - distance.max() * rng.uniform(0.75, 0.95)).clip(0, 1)
    return table


def _jpeg(pixels: Array, quality: int | np.integer) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=int(quality))
    return buffer.getvalue()
