"""Where a form's points lie on a picture of a sheet that may be bent or folded."""

from dataclasses import dataclass

import cv2
import numpy as np

from .planes import Array

_NODES = 41  # Along each side of the form.
_NEAR = 0.07  # In shares of the form: the reach of the corners that say how it is bent at a place.
_STIFFNESS = 1e-4  # Against slopes, so that corners along one line tilt nothing across it.
_STEP = 8  # Pixels of a cut, between which the mesh is taken as straight.


@dataclass(frozen=True)
class Mesh:
    nodes: Array  # [rows, columns, 2], evenly over the form, in shares of the picture.

    @classmethod
    def of(cls, homography: Array, corners: Array, offsets: Array) -> "Mesh":
        """All in shares. The offsets are by how much these corners of the form have left the homography."""
        steps = np.linspace(0, 1, _NODES)
        points = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        points = points + spread(offsets, corners, points) if len(corners) else points
        return cls(cv2.perspectiveTransform(points[None], homography).reshape(_NODES, _NODES, 2))

    def __call__(self, points: Array) -> Array:
        """From shares of the form, [..., 2], which may lie beyond it."""
        places = points * (_NODES - 1)
        cells = np.floor(places).clip(0, _NODES - 2).astype(int)
        (x, y), (across, down) = np.moveaxis(cells, -1, 0), np.moveaxis(places - cells, -1, 0)[..., None]
        upper, lower = (self.nodes[row, x] * (1 - across) + self.nodes[row, x + 1] * across for row in (y, y + 1))
        return np.asarray(upper * (1 - down) + lower * down)

    def cut(self, picture: Array, start: Array, end: Array, size: tuple[int, int]) -> Array:
        """The part of the form between two corners, in shares, as pixels of this width and height."""
        # Enlarging puts each value at the middle of its step, and has nothing to go by beyond the first and the last.
        xs, ys = (
            start[axis] + (np.arange(-1, side // _STEP + 2) + 0.5) * _STEP / side * (end[axis] - start[axis])
            for axis, side in enumerate(size)
        )
        coarse = (self(np.stack(np.meshgrid(xs, ys), axis=-1)) * picture.shape[1::-1] - 0.5).astype(np.float32)
        sources = cv2.resize(coarse, None, fx=_STEP, fy=_STEP)[_STEP : _STEP + size[1], _STEP : _STEP + size[0]]
        paper = np.median(picture[::32, ::32].reshape(-1, *picture.shape[2:]), axis=0).ravel().tolist()
        return np.asarray(cv2.remap(picture, sources, None, cv2.INTER_LINEAR, borderValue=paper))


def spread(offsets: Array, corners: Array, points: Array) -> Array:
    """The offsets at these points, by a plane through those of the nearest corners."""
    distances = (points**2).sum(axis=1)[:, None] + (corners**2).sum(axis=1) - 2 * points @ corners.T
    weights = 1 / (1 + distances.astype(np.float32) / _NEAR**2)
    weights *= weights * weights
    weights /= weights.sum(axis=1, keepdims=True)
    terms = np.column_stack([np.ones(len(corners)), corners])
    moments = (weights @ (terms[:, :, None] * np.c_[terms, offsets][:, None]).reshape(-1, 15)).reshape(-1, 3, 5)
    planes = np.linalg.solve(moments[..., :3] + np.diag([0, _STIFFNESS, _STIFFNESS]), moments[..., 3:])
    return np.asarray(planes[:, 0] + (points[:, :, None] * planes[:, 1:]).sum(axis=1))
