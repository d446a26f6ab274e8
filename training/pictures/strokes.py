"""Digits drawn as pen strokes, in styles from several countries. MNIST has few of most of them."""

import cv2
import numpy as np

from capsserve.images.planes import Array

# Points are x,y in a box of 100 by 100, joined by a curve. ";" is a corner and "|" lifts the pen.
_STYLES = {
    0: (
        "55,0 15,18 0,58 35,100 85,80 100,35 65,2 40,6",
        "35,5 3,40 12,88 55,100 98,58 85,10 45,0 15,22",
        "45,0 5,30 10,85 50,100 92,75 95,25 62,4",
        "50,0 10,15 0,50 12,88 50,100 88,88 100,50 90,15 50,0",
        "50,0 10,15 0,50 12,88 50,100 88,88 100,50 90,15 50,0 | 88,8 12,92",
    ),
    1: (
        "50,0 50,50 50,100",
        "25,22 60,0 ; 58,50 58,100",
        "0,45 35,24 65,0 ; 63,50 62,100",
        "0,58 40,30 72,0 ; 68,50 66,100",
        "0,38 38,26 70,0 ; 66,50 60,100",
        "0,72 32,36 58,0 ; 64,50 70,100",
        "10,40 42,20 70,0 ; 58,50 48,100",
        "0,34 40,17 80,0 ; 80,50 80,100",
        "0,44 42,22 84,0 ; 84,50 84,100",
        "0,40 30,26 55,10 68,0 ; 70,50 70,100",
        "15,28 55,0 ; 52,50 52,99 | 8,100 50,99 98,99",
        "5,42 32,22 55,0 ; 52,50 50,98 | 0,101 50,98 105,96",
        "20,30 55,0 ; 52,50 50,94 | -25,100 50,95 125,97",
        "22,20 52,0 ; 52,50 50,88 | 5,101 50,99 100,98",
    ),
    2: (
        "8,25 35,1 75,6 82,35 45,70 0,100 ; 50,97 100,98",
        "10,22 45,0 82,20 62,65 25,98 2,90 20,74 60,88 100,99",
        "25,38 10,20 45,0 82,20 55,65 5,100 ; 35,88 70,100 100,88",
        "8,8 50,0 80,14 45,58 4,96 ; 50,98 105,92",
        "20,30 22,6 55,4 66,40 40,82 10,98 ; 60,97 130,99",
        "12,18 50,0 78,22 40,62 5,88 30,100 100,96",
    ),
    3: (
        "8,14 45,0 82,18 65,40 35,48 ; 75,52 95,76 55,100 2,88",
        "5,2 50,1 90,0 ; 62,22 35,42 ; 80,48 92,78 50,100 2,88",
        "12,6 55,0 78,16 30,44 ; 78,50 88,76 50,96 8,100",
        "5,22 40,0 80,14 50,44 25,48 50,42 92,62 72,94 25,98 5,78",
    ),
    4: (
        "70,0 35,35 0,68 ; 50,68 100,67 | 71,1 70,50 70,100",
        "68,100 70,50 72,0 ; 36,32 0,64 ; 50,66 108,62",
        "15,0 10,28 4,56 ; 45,56 90,54 | 80,2 78,50 76,100",
        "50,0 25,34 0,68 ; 50,68 100,66 | 66,42 64,72 62,100",
        "42,0 18,35 4,62 35,68 100,62 | 70,28 64,65 58,100",
        "12,2 6,35 30,54 80,40 ; 84,0 ; 80,50 80,100",
        "35,0 18,36 0,72 ; 45,72 95,72 | 58,52 57,76 56,100",
        "40,0 20,45 4,84 ; 50,85 100,84 | 72,62 72,82 70,102",
        "34,0 16,30 0,58 ; 45,58 90,58 ; 90,80 90,100",
        "66,100 68,50 64,4 36,30 2,50 20,58 60,48 108,44",
        "55,0 28,30 0,58 ; 36,58 72,56 | 76,25 72,60 70,100",
    ),
    5: (
        "22,2 16,24 10,45 ; 55,36 92,62 62,98 2,90 | 23,1 60,1 98,0",
        "92,0 55,1 18,2 ; 14,24 12,44 ; 60,42 90,70 50,100 2,86",
        "24,6 18,28 14,48 ; 58,42 82,70 45,100 0,90 | 36,5 70,1 110,-2",
        "95,2 40,2 12,20 25,42 78,55 82,86 40,100 0,92",
        "18,0 16,25 14,50 ; 55,44 85,68 60,96 10,98 | 17,10 55,6 100,2",
    ),
    6: (
        "78,2 35,14 4,58 25,98 80,92 92,60 52,48 8,70",
        "62,0 25,35 6,75 40,100 88,80 70,54 20,66",
        "88,14 55,0 12,25 4,70 45,100 95,74 60,45 18,60 14,85",
        "55,0 15,35 8,80 50,100 92,72 68,52 38,70 36,98",
    ),
    7: (
        "0,3 50,1 98,0 ; 65,48 38,100",
        "0,3 50,1 92,0 ; 65,48 42,100 | 20,52 60,50 100,49",
        "0,8 25,0 55,6 88,0 ; 68,50 55,100 | 22,55 62,52 105,48",
        "4,24 5,2 ; 50,2 92,0 ; 72,48 58,100",
        "4,22 5,2 ; 50,2 90,0 ; 66,48 48,100 | 30,54 65,52 98,52",
        "5,2 45,2 78,2 ; 72,50 66,100 | 30,50 70,48 108,48",
        "0,6 50,2 95,0 ; 58,48 25,100 | 8,56 52,54 96,54",
    ),
    8: (
        "80,12 45,0 12,20 48,47 90,76 50,100 8,78 48,48 84,20 70,4",
        "50,0 15,20 48,45 85,22 51,1 | 49,46 5,72 48,100 94,74 50,45",
        "70,4 30,4 18,28 60,55 78,85 38,100 10,80 50,45 98,6",
        "50,42 22,20 52,0 78,18 45,45 4,75 45,100 95,76 52,43",
    ),
    9: (
        "88,12 48,0 6,22 30,48 72,38 90,10 ; 84,55 78,100",
        "85,12 45,0 6,24 35,48 75,36 88,10 ; 90,55 75,90 40,100 5,86",
        "84,30 45,48 6,30 35,1 82,10 94,50 70,92 35,100 8,90",
        "80,6 40,2 10,26 38,44 84,16 ; 84,60 76,94 40,99 0,97",
        "80,16 50,0 14,14 36,34 78,18 ; 70,45 80,75 55,100 8,92",
        "88,16 55,0 12,18 25,46 88,24 ; 62,62 32,100",
        "82,8 42,0 14,22 42,40 84,12 ; 88,60 70,96 28,96 4,70",
    ),
}
_SPLINE = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2  # Catmull-Rom.
_BLEND = (np.linspace(0, 1, 7)[:, None] ** np.arange(4)) @ _SPLINE
_SUBPIXEL_BITS = 4


def draw_digit(digit: int, height: int, rng: np.random.Generator) -> Array:
    """Ink from 0 to 1, about `height` pixels tall."""
    # A marker would fill the loops of other digits.
    fattest = 0.25 if digit in (1, 7) else 0.17
    return _draw(_STYLES[digit][rng.integers(len(_STYLES[digit]))], height, fattest, rng)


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
            curves.append(_through(points) @ shape * height)
            corner = points[-1:]

    thickness = max(1, round(height * (0.015 + (fattest - 0.015) * rng.random() ** 1.6)))
    origin = np.concatenate(curves).min(axis=0) - thickness
    columns, rows = (np.concatenate(curves).max(axis=0) - origin + thickness + 1).astype(int)
    lines = [((curve - origin) * 2**_SUBPIXEL_BITS).astype(np.int32) for curve in curves]
    canvas = np.zeros((rows, columns), np.uint8)
    cv2.polylines(canvas, lines, False, (255,), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas / np.float32(255)


def _through(points: Array) -> Array:
    padded = np.concatenate([points[:1], points, points[-1:]])
    return np.concatenate([_BLEND @ padded[start : start + 4] for start in range(len(points) - 1)])
