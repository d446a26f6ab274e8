"""Lay a page over the picture of its form: roughly by features that occur once, then exactly by every corner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import cv2
import numpy as np

from .decode import Decoded
from .planes import Array, rescale

_SIDE = 900  # The longer side at which pages are compared. Lengths below are in its pixels.
_PAPER_KERNEL = np.ones((15, 15), np.uint8)
_FEATURES, _CORNERS = 1500, 500
_DISTINCT = 0.75  # A feature's best match must be this much nearer than its second, which those of a grid never are.
_PATCH = 15  # The side of the square around a corner that is compared. It is less than a grid's step.
_ALIKE = 0.6  # The correlation from which two such squares show the same print.
_SLACK = 4.0  # How far a bent sheet may leave the homography.
_NEAR = 60.0  # The reach of the corners that correct a field for that.
_FEWEST_CORNERS = 8
# Shares of the form's corners that are found: on any page of it, on one that is laid well, and beyond improving.
_SAME_FORM, _LIKELY, _SETTLED = 0.5, 0.7, 0.96
_ROUNDS = 4

_Fit = tuple[Array, Array, Array]  # A homography, the corners that it finds, and their offsets.


@dataclass(frozen=True)
class Alignment:
    """Where a form's points lie on a page. Both are in shares of their picture's width and height."""

    homography: Array
    corners: Array  # The form's corners that were found.
    offsets: Array  # How far from the homography's place each was, in the form.
    form_size: Array

    def around(self, x: float, y: float) -> Array:
        """The homography near this point of the form."""
        distances = (((self.corners - (x, y)) * self.form_size) ** 2).sum(axis=1)
        weights = np.exp(-distances / (2 * _NEAR**2))
        across, down = (weights @ self.offsets / (weights.sum() + 0.1)).tolist()
        local: Array = self.homography @ np.array([[1, 0, across], [0, 1, down], [0, 0, 1]])
        return local


class Form:
    """What is printed on a form. Whatever is inside `fields`, given as shares of the picture, may differ on a page."""

    def __init__(self, picture: Decoded, fields: Sequence[tuple[float, float, float, float]]) -> None:
        self._print = _print_on(picture)
        self._size = np.array(self._print.shape[::-1], float)
        fixed = np.full_like(self._print, 255)
        for x, y, width, height in (np.reshape(fields, (-1, 2, 2)) * self._size).reshape(-1, 4).tolist():
            rim = 0.25 * min(width, height)  # It holds the field's own box.
            fixed[max(0, round(y + rim)) : round(y + height - rim), max(0, round(x + rim)) : round(x + width - rim)] = 0
        self._points, self._descriptors = _features(self._print)
        corners = cv2.goodFeaturesToTrack(self._print, _CORNERS, 0.02, _PATCH, mask=fixed, blockSize=5)
        self._corners: Array = np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
        self._patches = _patches(self._print, self._corners)

    @property
    def has_print(self) -> bool:
        return len(self._corners) >= _FEWEST_CORNERS

    def align(self, picture: Decoded) -> Alignment | None:
        """None if the page is not of this form."""
        page, fits = _print_on(picture), []
        filling = self._filling_guesses(page)
        for guess in chain(self._matched_guesses(page), islice(filling, 1)):
            fits.append(self._refined(page, guess))
            if self._merit(fits[-1]) >= _SETTLED:
                break
        if max(map(self._merit, fits)) < _LIKELY:
            fits += [self._refined(page, guess) for guess in filling]
        homography, corners, offsets = max(fits, key=self._merit)
        if len(corners) < _SAME_FORM * len(self._corners):
            return None
        in_shares = np.linalg.inv(_from_shares(page)) @ homography @ _from_shares(self._print)
        return Alignment(in_shares, corners / self._size, offsets / self._size, self._size)

    def _merit(self, fit: _Fit) -> float:
        """The share of the corners that it finds. A form that looks the same upside down is taken to be upright."""
        homography, corners, _ = fit
        upright = homography[0, 0] > abs(homography[1, 0])
        return len(corners) / len(self._corners) - (0 if upright else 1 - _SETTLED + 0.01)

    def _matched_guesses(self, page: Array) -> Iterator[Array]:
        points, descriptors = _features(page)
        if min(len(points), len(self._points)) > 1:
            pairs = cv2.BFMatcher().knnMatch(self._descriptors, descriptors, 2)
            matches = [
                (best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < _DISTINCT * second.distance
            ]
            if len(matches) >= _FEWEST_CORNERS:
                ours, theirs = (
                    each[indices] for each, indices in zip((self._points, points), np.transpose(matches), strict=True)
                )
                if (homography := cv2.findHomography(ours, theirs, cv2.USAC_MAGSAC, _SLACK)[0]) is not None:
                    yield homography
                # Matches along one line, such as a title, fix no perspective.
                if (turn := cv2.estimateAffinePartial2D(ours, theirs, ransacReprojThreshold=_SLACK)[0]) is not None:
                    yield np.vstack([turn, (0, 0, 1)])

    def _filling_guesses(self, page: Array) -> Iterator[Array]:
        """A bare grid has no feature that occurs once. It is taken to fill the page, any way up, but for a shift."""
        turn = np.eye(3)
        for _ in range(4):
            filling = _from_shares(page) @ turn @ np.linalg.inv(_from_shares(self._print))
            (across, down), _ = cv2.phaseCorrelate(
                self._print.astype(np.float32), self._laid_over(page, filling).astype(np.float32)
            )
            yield filling @ np.array([[1, 0, across], [0, 1, down], [0, 0, 1]])
            turn = np.array([[0, -1, 1], [1, 0, 0], [0, 0, 1]]) @ turn

    def _refined(self, page: Array, homography: Array) -> _Fit:
        """Each round reaches corners further out."""
        best = homography, self._corners[:0], self._corners[:0]
        for _ in range(_ROUNDS):
            laid = self._laid_over(page, homography)
            moved, tracked, _ = cv2.calcOpticalFlowPyrLK(
                self._print, laid, self._corners, self._corners.copy(), None, None, (_PATCH, _PATCH), 1
            )
            found = (tracked.ravel() > 0) & ((_patches(laid, moved) * self._patches).sum(axis=1) > _ALIKE)
            if found.sum() < _FEWEST_CORNERS:
                break
            correction, _ = cv2.findHomography(self._corners[found], moved[found], cv2.RANSAC, _SLACK)
            if correction is None or abs(np.linalg.det(correction)) < 0.5:
                break
            offsets = cv2.perspectiveTransform(moved[None], np.linalg.inv(correction))[0] - self._corners
            found &= np.hypot(*offsets.T) < _SLACK
            if found.sum() <= len(best[1]):
                break
            best = homography, _, _ = homography @ correction, self._corners[found], offsets[found]
        return best

    def _laid_over(self, page: Array, homography: Array) -> Array:
        return cv2.warpPerspective(
            page, homography, self._print.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )


def cut_field(page: Array, to_page: Array, size: tuple[int, int]) -> Array:
    """Pixels of this width and height, which `to_page` takes as shares to shares of the page."""
    field = np.empty(size[::-1], np.uint8)
    in_pixels = _from_shares(page) @ to_page @ np.linalg.inv(_from_shares(field))
    return cv2.warpPerspective(
        page, in_pixels, size, field, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    )


def _from_shares(pixels: Array) -> Array:
    """OpenCV counts from the centres of pixels."""
    return np.array([[pixels.shape[1], 0, -0.5], [0, len(pixels), -0.5], [0, 0, 1]])


def _print_on(picture: Decoded) -> Array:
    """Light on black, with shadows gone and pale print nearly as strong as dark."""
    grey = picture.view(_SIDE, grey=True)
    grey = rescale(grey, _SIDE / max(grey.shape))
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, _PAPER_KERNEL)
    darkness = np.maximum(cv2.divide(paper - grey, np.maximum(paper, 64), dtype=cv2.CV_32F) - 0.04, 0)
    return np.asarray(cv2.GaussianBlur(cv2.convertScaleAbs(darkness / (darkness + 0.2), alpha=300), (0, 0), 0.8))


def _features(pixels: Array) -> tuple[Array, Array]:
    # SIFT doubles its input, and that finest level holds little but letters that occur everywhere.
    points, descriptors = cv2.SIFT.create(_FEATURES).detectAndCompute(rescale(pixels, 0.67), None)
    return np.array([point.pt for point in points], np.float32).reshape(-1, 2) / 0.67, descriptors


def _patches(pixels: Array, points: Array) -> Array:
    """The square around each point, as a unit vector about its mean."""
    squares = [cv2.getRectSubPix(pixels, (_PATCH, _PATCH), point) for point in points.tolist()]
    vectors = np.array(squares, np.float32).reshape(-1, _PATCH**2)
    vectors -= vectors.mean(axis=1, keepdims=True)
    units: Array = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3)
    return units
