"""Paper, light and the camera: what turns layers of ink into a picture."""

import functools
import math
from random import Random

import cv2
import numpy as np

from capsserve.images.planes import Array

_SHEET = (256, 512)  # Rows and columns of the stored noise and patterns.
_PATTERNS = 120


def grain(shape: tuple[int, ...], random: Random) -> Array:
    """White noise of unit variance."""
    return _piece(_noise(), shape, random)


def clouds(shape: tuple[int, ...], cell: float, random: Random) -> Array:
    """Smooth noise that changes over `cell` pixels."""
    coarse = grain((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2), random)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def pattern(shape: tuple[int, ...], random: Random) -> Array:
    """Security print, a screen of dots, fibres or a watermark, from 0 to about 1."""
    return _piece(_pattern(random.randrange(_PATTERNS)), shape, random)


def screen(shape: tuple[int, ...], random: Random) -> Array:
    """A halftone or sheer noise, from 0 to 1: full of edges, and no writing."""
    tone = (0.5 + 0.3 * clouds(shape, max(shape) / random.uniform(1, 4), random)).clip(0, 1)
    if random.random() < 0.4:
        return np.asarray((tone + random.uniform(0.05, 0.4) * grain(shape, random)).clip(0, 1))
    return np.asarray((0.5 + random.uniform(1, 6) * (pattern(shape, random) + tone - 1)).clip(0, 1))


def desk(shape: tuple[int, ...], random: Random) -> Array:
    """What a sheet lies on: a scanner's lid, cloth, or the grain of wood. As a share of the paper's brightness."""
    streaks: Array = np.zeros(shape, np.float32)
    for _ in range(random.randint(0, 2)):
        long, short = random.uniform(4, 60), random.uniform(1, 4)
        cells = random.choice([(long, short), (short, long)])
        coarse = grain((int(shape[0] / cells[0]) + 2, int(shape[1] / cells[1]) + 2), random)
        streaks += random.uniform(0.02, 0.16) * cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    turn = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), random.gauss(0, 20), 1)
    streaks = cv2.warpAffine(streaks, turn, shape[::-1], borderMode=cv2.BORDER_REFLECT)
    return np.asarray(random.uniform(0.02, 1.05) * (1 + streaks))


def light(shape: tuple[int, ...], random: Random) -> Array:
    """Uneven light, now and then with the edge of a shadow."""
    side = max(shape)
    lit: Array = 1 + random.uniform(0, 0.09) * clouds(shape, side / random.uniform(1, 4), random)
    if random.random() < 0.15:
        edge = np.tanh(clouds(shape, side, random) * math.exp(random.uniform(0.5, 3)))
        lit *= 1 - random.uniform(0.05, 0.28) * (1 + edge)
    return lit


def capture(reflectance: Array, contrast: float, blur: float, random: Random) -> Array:
    """8-bit pixels as a scanner or a camera gives them. `contrast` is the ink's, which the noise must not drown."""
    if blur > 0.3:
        reflectance = cv2.GaussianBlur(reflectance, (0, 0), blur)
    if random.random() < 0.1:  # Phones and scanners sharpen, which leaves a pale rim around strokes.
        reflectance = cv2.addWeighted(reflectance, 1.7, cv2.GaussianBlur(reflectance, (0, 0), 1.2), -0.7, 0)
    white = random.uniform(110, 255) if random.random() < 0.7 else random.uniform(245, 275)
    noise = white * contrast * 0.075 * random.random() ** 2
    pixels: Array = (reflectance * white + noise * grain(reflectance.shape, random)).clip(0, 255).astype(np.uint8)
    if random.random() < 0.3:
        _, content = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, random.randint(35, 90)])
        pixels = np.asarray(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE))
    return pixels


def _piece(sheet: Array, shape: tuple[int, ...], random: Random) -> Array:
    rows, columns = shape
    if rows > sheet.shape[0] or columns > sheet.shape[1]:
        sheet = np.pad(sheet, ((0, rows), (0, columns)), "reflect")
    top, left = random.randint(0, sheet.shape[0] - rows), random.randint(0, sheet.shape[1] - columns)
    return sheet[top : top + rows, left : left + columns]


@functools.cache
def _noise() -> Array:
    return np.random.default_rng(0).standard_normal(_SHEET, np.float32)


@functools.cache
def _pattern(seed: int) -> Array:
    random = Random(seed)
    kind = seed % 6
    if kind == 0:
        fibres = cv2.GaussianBlur(
            grain(_SHEET, random), (0, 0), random.uniform(0.5, 1.5), sigmaY=random.uniform(0.5, 1.5)
        )
        return np.asarray((0.4 + 0.22 * fibres / fibres.std()).clip(0, 1))
    if kind == 1:
        blots = np.tanh(random.uniform(1, 6) * clouds(_SHEET, random.uniform(5, 30), random))
        return np.asarray(0.3 + 0.3 * blots)
    if kind == 2:
        angle, period = random.choice([0, 0, math.pi / 4]), random.uniform(2.5, 8)
        dots = _waves(angle, period, 0, random) * _waves(angle + math.pi / 2, period, 0, random)
        return dots if random.random() < 0.5 else 1 - dots
    families = [
        _waves(random.gauss(0, 0.8), random.uniform(2.5, 8), random.uniform(0, 16), random) ** random.uniform(1, 6)
        for _ in range(random.randint(1, 3))
    ]
    return np.asarray(np.max(families, axis=0))


def _waves(angle: float, period: float, sway: float, random: Random) -> Array:
    """Parallel lines from 0 to 1, which wander by `sway` pixels."""
    y, x = np.indices(_SHEET, np.float32)
    across = y * math.cos(angle) + x * math.sin(angle) + sway * clouds(_SHEET, random.uniform(30, 90), random)
    waves: Array = np.sin(across * (math.pi / period)) ** 2
    return waves
