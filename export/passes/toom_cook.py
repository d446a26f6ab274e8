"""Toom-Cook (Winograd) convolution along one axis.

Evaluate the kernel and a tile of the input at a few points, multiply there, and interpolate: `tile` outputs of a
kernel with `taps` entries then cost `tile + taps - 1` products instead of `tile * taps`. A strided convolution is
the sum of one unstrided convolution per phase, such as the even inputs under the even taps.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

MAX_POINTS = 10  # Any more and float32 loses too many digits.


@dataclass(frozen=True)
class Axis:
    """A convolution seen along its rows or its columns."""

    inputs: int
    outputs: int
    kernel: int
    stride: int
    padding: int  # Before the first input.

    def phases(self, tile: int) -> list["Phase"]:
        return [Phase(self, offset, tile) for offset in range(min(self.stride, self.kernel))]

    def tiles(self) -> range:
        """The tile sizes that need no more points than there are."""
        return range(1, min(self.outputs, MAX_POINTS + 1 - math.ceil(self.kernel / self.stride)) + 1)


@dataclass(frozen=True)
class Phase:
    """Transformed values are ordered by point, then by tile, so that the tiles that share weights are neighbours."""

    axis: Axis
    offset: int
    tile: int

    @property
    def taps(self) -> range:
        return range(self.offset, self.axis.kernel, self.axis.stride)

    @property
    def points(self) -> int:
        return self.tile + len(self.taps) - 1

    @property
    def tiles(self) -> int:
        return math.ceil(self.axis.outputs / self.tile)

    @property
    def positions(self) -> list[int]:
        """The inputs that this phase reads. Padding is zero, so it is simply left out."""
        reach = map(self._position, range(self.axis.outputs + len(self.taps) - 1))
        return [position for position in reach if 0 <= position < self.axis.inputs]

    def kernel_transform(self) -> Matrix:
        """The kernel's matrix, [points, kernel]; the taps of other phases get zeros."""
        matrix = np.zeros((self.points, self.axis.kernel))
        matrix[:, self.taps] = _evaluation(self.points, len(self.taps))
        return matrix

    def input_transform(self) -> Matrix:
        """The input's matrix, [points * tiles, positions]."""
        one_tile = np.linalg.inv(_evaluation(self.points, self.points)).T
        steps = np.arange(self.tiles)[:, None] * self.tile + np.arange(self.points)
        picks = np.vectorize(self._position)(steps)[..., None] == np.array(self.positions)
        matrix: Matrix = np.einsum("ps,tsi->pti", one_tile, picks).reshape(self.points * self.tiles, -1)
        return matrix

    def output_transform(self) -> Matrix:
        """The output's matrix, [outputs, points * tiles]."""
        matrix: Matrix = np.einsum("po,tu->topu", _evaluation(self.points, self.tile), np.eye(self.tiles))
        return matrix.reshape(self.tiles * self.tile, -1)[: self.axis.outputs]

    def _position(self, step: int) -> int:
        return step * self.axis.stride + self.offset - self.axis.padding


def _evaluation(points: int, coefficients: int) -> Matrix:
    """Maps a polynomial's coefficients to its values, each scaled by a power of the cosine.

    The points are the tangents of evenly spaced angles, which lose fewer digits than the usual small fractions.
    """
    angles, powers = np.arange(points)[:, None] * np.pi / points, np.arange(coefficients)
    matrix: Matrix = np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]
    return matrix.round(15)  # The cosine of a right angle is not quite zero, and its powers would be subnormal.
