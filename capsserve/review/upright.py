"""A picture of a page for a person to look at: no larger than needed, and turned as its writing was read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from capsserve.images.decode import Decoded

from .items import Record

_TURNS = None, Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270


@dataclass(frozen=True)
class UprightPage:
    image: Image.Image
    quarters: int  # By which it was turned anticlockwise.
    picture_size: tuple[int, int]

    @classmethod
    def of(cls, decoded: Decoded, record: Record, side: int) -> "UprightPage":
        image = Image.fromarray(decoded.view(side))
        image.thumbnail((side, side), Image.Resampling.BILINEAR, None)
        across, down = sum(_ways(record), np.zeros(2))
        quarters = round(2 * float(np.arctan2(down, across)) / np.pi) % 4
        return cls(
            image.transpose(turn) if (turn := _TURNS[quarters]) is not None else image, quarters, decoded.region[2:]
        )

    def box(self, in_picture: list[int]) -> list[int]:
        x, y, width, height = np.divide(in_picture, self.picture_size * 2).tolist()
        for _ in range(self.quarters):
            x, y, width, height = y, 1 - x - width, height, width
        return [round(share * side) for share, side in zip((x, y, width, height), self.image.size * 2, strict=True)]

    def crop(self, in_picture: list[int], beside: float = 0.0, over: float = 0.0) -> Image.Image:
        """With margins in the box's height."""
        x, y, width, height = self.box(in_picture)
        left, top = max(0, round(x - beside * height)), max(0, round(y - over * height))
        right, bottom = round(x + width + beside * height), round(y + (1 + over) * height)
        return self.image.crop(
            (left, top, max(left + 1, min(right, self.image.width)), max(top + 1, min(bottom, self.image.height)))
        )


def _ways(record: Record) -> Iterator[np.ndarray]:
    """From the first digit of each number to its last."""
    parts = record.get("numbers") or list(record.get("fields", {}).values())
    for part in parts:
        yield from _ways(part)
    if not parts and record.get("kind") == "number" and len(boxes := np.reshape(record["boxes"], (-1, 2, 2))) > 1:
        yield (boxes[-1] - boxes[0]).T @ (1, 0.5)
