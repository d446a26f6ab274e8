"""Make picture files from ink. Training has an imitation of its own; this one shares nothing with it."""

import io

import cv2
import numpy as np
from PIL import Image

from capsserve.images.planes import Array


def encode(pixels: Array, quality: int | None = None) -> bytes:
    """JPEG at this quality, or PNG."""
    buffer, image = io.BytesIO(), Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    image.save(buffer, "JPEG", quality=quality) if quality else image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def enlarged(ink: Array, rng: np.random.Generator) -> bytes:
    """Light-on-black bytes as a JPEG: enlarged, dark on light and with a margin."""
    side = round(len(ink) * rng.uniform(3, 9))
    resampling = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)[rng.integers(3)]
    large = np.asarray(Image.fromarray(ink).resize((side, side), resampling))
    return encode(255 - np.pad(large, (rng.uniform(0.05, 0.5, (2, 2)) * side).astype(int)), int(rng.integers(75, 96)))


def photograph(darkness: Array, rng: np.random.Generator) -> bytes:
    """Darkness from 0 to 1 as a colour JPEG of tinted paper in uneven light, with blur and grain."""
    light = cv2.resize(rng.uniform(0.65, 1, (2, 3)), darkness.shape[::-1], interpolation=cv2.INTER_LINEAR)
    page = cv2.GaussianBlur((1 - darkness) * light, (0, 0), rng.uniform(0.3, 0.8))
    grain = rng.normal(0, rng.uniform(0.5, 3), page.shape)
    return encode(page[..., None] * rng.uniform(215, 255, 3) + grain[..., None], int(rng.integers(70, 96)))


EMPTY_KINDS = ("blank", "shaded", "ruled", "squared", "specks", "noise", "bleed-through")


def empty_page(kind: str, rng: np.random.Generator) -> bytes:
    height = int(rng.integers(120, 900))
    width = round(height * rng.uniform(0.7, 1.5))
    if kind == "blank":
        return encode(np.full((height, width), rng.choice([0, 255, int(rng.integers(256))])))
    if kind == "noise":
        return encode(rng.normal(rng.uniform(60, 230), rng.uniform(4, 70), (height, width)))
    darkness: Array = np.zeros((height, width), np.float32)
    if kind == "specks":
        for x, y in (rng.random((rng.integers(1, 60), 2)) * (width, height)).astype(int).tolist():
            cv2.circle(darkness, (x, y), int(rng.uniform(0, 0.007) * height + 0.5), (rng.uniform(0.3, 1),), cv2.FILLED)
    if kind == "bleed-through":
        size, font = height * rng.uniform(0.005, 0.016), int(rng.choice([cv2.FONT_HERSHEY_SCRIPT_SIMPLEX, 0]))
        back, place = np.zeros((height, width), np.uint8), (round(width * rng.uniform(0.05, 0.4)), round(0.7 * height))
        cv2.putText(back, str(rng.integers(10 ** rng.integers(1, 4))), place, font, size, (255,), round(2 * size) + 1)
        darkness = cv2.GaussianBlur(back[:, ::-1] * np.float32(rng.uniform(0.04, 0.12) / 255), (0, 0), 0.8 * size)
    if kind in ("ruled", "squared"):
        step, level = rng.uniform(0.06, 0.3) * height, rng.uniform(0.1, 0.6)
        tilt, pen = rng.normal(0, 0.03), 1 + int(rng.random() * height / 300)
        for offset in np.arange(-step * rng.random() - step, max(height, width) + step, step):
            cv2.line(darkness, (0, round(offset)), (width, round(offset + tilt * width)), (level,), pen)
            if kind == "squared":
                cv2.line(darkness, (round(offset), 0), (round(offset - tilt * height), height), (level,), pen)
    return photograph(darkness, rng)
