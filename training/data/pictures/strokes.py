"""Digits drawn as pen strokes, in styles from several countries. MNIST has few of most of them."""

import cv2
import numpy as np

from capsserve.images.planes import Array

from ..synthetic.glyphs import spline
from ..synthetic.styles import DIGITS

_SUBPIXEL_BITS = 4


def draw_digit(digit: int, height: int, rng: np.random.Generator) -> Array:
    """Ink from 0 to 1, about `height` pixels tall."""
    # A marker would fill the loops of other digits.
    fattest = 0.25 if digit in (1, 7) else 0.17
    return _draw(DIGITS[digit][rng.integers(len(DIGITS[digit]))], height, fattest, rng)


def draw_doodle(height: int, rng: np.random.Generator) -> Array:
    """Something that a pen leaves and that is no digit: a dash, a cross, a zigzag, hatching or a tangle."""

    def points(count: int, joint: str) -> str:
        return joint.join(f"{x},{y}" for x, y in rng.integers(0, 100, (count, 2)))

    teeth = int(rng.integers(5, 10))
    shapes = (
        "-100,50 50,50 200,50",
        "-30,0 130,100 | 130,0 -30,100",
        "-30,50 130,50 | 50,0 50,100",
        "-40,30 140,30 | -40,70 140,70",
        "-30,30 130,30 | -30,70 130,70 | 25,0 25,100 | 75,0 75,100",
        "0,0 " + " ; ".join(f"{step * 24},{step % 2 * 100}" for step in range(1, teeth)),
        " | ".join(f"-20,{step * 100 // teeth} 120,{step * 100 // teeth}" for step in range(teeth)),
        points(int(rng.integers(16, 30)), " "),
    )
    return _draw(shapes[rng.integers(len(shapes))], height, 0.15, rng)


def _draw(style: str, height: int, fattest: float, rng: np.random.Generator) -> Array:
    waves, phases = rng.normal(0, 3, (2, 2)), rng.uniform(0, 2 * np.pi, 2)
    sway, tremor = rng.uniform(0, 0.06, 2), rng.uniform(0.005, 0.03)
    angle, slant, breadth = rng.normal(0, 0.08), rng.normal(-0.07, 0.15), rng.uniform(0.42, 0.9)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    shape = np.array([[breadth, 0], [slant, 1]]) @ rotation
    waist = np.exp(rng.normal(0, 0.16))  # Moves the middle of the digit up or down.

    curves: list[Array] = []
    for stroke in style.split("|"):
        corner = np.empty((0, 2))
        for part in stroke.split(";"):
            points = np.array([point.split(",") for point in part.split()], float) / 100
            points[:, 1] = np.sign(points[:, 1]) * np.abs(points[:, 1]) ** waist
            points += sway * np.sin(points @ waves + phases) + rng.normal(0, tremor, points.shape) * (1.3, 0.8)
            points = np.concatenate([corner, points])
            curves.append(spline(points) @ shape * height)
            corner = points[-1:]

    thickness = max(1, round(height * (0.015 + (fattest - 0.015) * rng.random() ** 1.6)))
    origin = np.concatenate(curves).min(axis=0) - thickness
    columns, rows = (np.concatenate(curves).max(axis=0) - origin + thickness + 1).astype(int)
    lines = [((curve - origin) * 2**_SUBPIXEL_BITS).astype(np.int32) for curve in curves]
    canvas = np.zeros((rows, columns), np.uint8)
    cv2.polylines(canvas, lines, False, (255,), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas / np.float32(255)
