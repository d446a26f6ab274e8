"""Lay a page over the picture of its form: roughly by features that occur once, then exactly by every corner."""

from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from .meshes import Mesh, spread
from .planes import Array, rescale, resized

SIDE = 900  # The longer side at which pages are compared. Lengths below are in its pixels.
_PAPER_KERNEL = np.ones((15, 15), np.uint8)
_FEATURES, _CORNERS = 1500, 500
_DISTINCT = 0.75  # A feature's best match must be this much nearer than its second, which those of a grid never are.
_PATCH = 15  # The side of the square around a corner that is compared. It is less than a grid's step.
_ALIKE = 0.6  # The correlation from which two such squares show the same print.
_SLACK = 4.0  # How far a bent sheet may leave the homography.
_FLAT = 0.7  # A sheet whose corners leave it by less is not bent.
_FEWEST_CORNERS = 8
# Shares of the form's corners that are found: on any page of it, on one that is laid well, and beyond improving.
_SAME_FORM, _LIKELY, _SETTLED = 0.5, 0.7, 0.96
_MOST_STRETCHED = 2.5  # The ratio of the areas that like parts of a sheet may have in a photo.
_COARSER = 3  # At this reduction, a page's shift is still found within the reach of tracking.
_ROUNDS, _FOLDED_ROUNDS = 4, 8
_DARKNESSES = (np.arange(256) / 255 - 0.04).clip(0)
_STRENGTHS = np.rint(300 * _DARKNESSES / (_DARKNESSES + 0.2)).astype(np.uint8)

Shares = tuple[float, float, float, float]  # A box, in shares of its picture's width and height.
_Fit = tuple[Array, Array, Array]  # A homography, the corners that it finds, and their offsets.


class Print:
    """What is printed on a form. Whatever is inside `fields` may differ on a page."""

    def __init__(self, pixels: Array, fields: Sequence[Shares]) -> None:
        self.pixels = pixels
        self._size = np.array(pixels.shape[::-1], float)
        fixed = np.full_like(pixels, 255)
        for x, y, width, height in (np.reshape(fields, (-1, 2, 2)) * self._size).reshape(-1, 4).tolist():
            rim = 0.25 * min(width, height)  # It holds the field's own box.
            fixed[max(0, round(y + rim)) : round(y + height - rim), max(0, round(x + rim)) : round(x + width - rim)] = 0
        self._points, self._descriptors = _features(pixels)
        corners = cv2.goodFeaturesToTrack(pixels, _CORNERS, 0.02, _PATCH, mask=fixed, blockSize=5)
        self._corners: Array = np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
        self._patches = _patches(pixels, self._corners)

    @property
    def has_corners(self) -> bool:
        return len(self._corners) >= _FEWEST_CORNERS

    def align(self, page: Array) -> Mesh | None:
        """None if the page is not of this form."""
        filling = self._filling_guesses(page)
        matches: tuple[Array, ...] = (np.zeros((0, 2), np.float32),) * 2
        fits = [self._refined(page, next(filling))]
        if self._merit(fits[0]) < _SETTLED:  # Most scans lie nearly straight, and need no features.
            matches = self._matches(page)
            for guess in _guesses(*matches):
                fits.append(self._refined(page, guess))
                if self._merit(fits[-1]) >= _SETTLED:
                    break
        if max(map(self._merit, fits)) < _LIKELY:
            fits += [self._refined(page, guess) for guess in filling]
        fit = plain = max(fits, key=self._merit)
        if self._merit(fit) < _SETTLED and self._is_a_sheet(page, bent := self._bent(page, fit, matches)):
            fit = bent
        if self._merit(fit) < _LIKELY and len(matches[0]) >= _FEWEST_CORNERS:
            others = [self._refined(page, guess) for guess in _foreshortened(fit[0], matches[0], self._size)]
            fit = max([fit, *others], key=self._merit)
        # Given that much freedom, another form's grid fits by half too.
        fit = (
            fit
            if len(fit[1]) >= _LIKELY * len(self._corners) or len(plain[1]) >= _SAME_FORM * len(self._corners)
            else plain
        )
        return self._mesh(page, fit) if len(fit[1]) >= _SAME_FORM * len(self._corners) else None

    def _mesh(self, page: Array, fit: _Fit) -> Mesh:
        homography, corners, offsets = fit
        in_shares = np.linalg.inv(_from_shares(page)) @ homography @ _from_shares(self.pixels)
        bent = slice(None if np.percentile(np.hypot(*offsets.T), 90) > _FLAT else 0)
        return Mesh.of(in_shares, corners[bent] / self._size, offsets[bent] / self._size)

    def _is_a_sheet(self, page: Array, fit: _Fit) -> bool:
        """A mesh can be stretched until it finds a grid's corners in other rows. Paper does not stretch."""
        if len(fit[1]) < _FEWEST_CORNERS:
            return False
        mesh, step = self._mesh(page, fit), np.eye(2) / 50
        at = fit[1] / self._size
        areas = np.linalg.det(np.stack([mesh(at + way) - mesh(at - way) for way in step], axis=1))
        return bool(areas.min() > areas.max() / _MOST_STRETCHED)

    def _bent(self, page: Array, fit: _Fit, matches: tuple[Array, ...]) -> _Fit:
        """Beyond a fold, the print has a homography of its own. From there, each corner leads to its neighbours."""
        homography, corners, offsets = best = fit
        if len(corners) < _FEWEST_CORNERS:
            return fit
        if len(ours := matches[0]) > 2 * _FEWEST_CORNERS:
            shifts = cv2.perspectiveTransform(matches[1][None], np.linalg.inv(homography))[0] - ours
            sure = np.hypot(*shifts.T) < _SLACK
            if (~sure).sum() >= _FEWEST_CORNERS:
                beyond = cv2.estimateAffine2D(ours[~sure], (ours + shifts)[~sure], ransacReprojThreshold=_SLACK)[1]
                if beyond.sum() >= _FEWEST_CORNERS:  # A grid's corners may have been found a row off.
                    sure[~sure] = beyond.ravel() > 0
                    corners, offsets = ours[sure], shifts[sure]
        for done in range(_FOLDED_ROUNDS):
            size = self.pixels.shape[1], len(self.pixels)
            laid = self._mesh(page, (homography, corners, offsets)).cut(page, np.zeros(2), np.ones(2), size)
            moved, found = self._tracked(laid, levels=2)
            if found.sum() < _FEWEST_CORNERS:
                break
            own, moved = self._corners[found] / self._size, moved[found] / self._size
            shifts = moved - own + spread(offsets / self._size, corners / self._size, moved)
            agree = np.hypot(*((shifts - spread(shifts, own, own)) * self._size).T) < _SLACK
            corners, offsets = (own * self._size)[agree], (shifts * self._size)[agree]
            is_better = len(corners) > len(best[1])
            best = (homography, corners, offsets) if is_better else best
            if not is_better and (done > 1 or len(corners) < _FEWEST_CORNERS):
                break
        return best

    def _tracked(self, laid: Array, levels: int = 1) -> tuple[Array, Array]:
        """Where each corner is on a page that is laid over the form, and whether it is there at all."""
        moved, tracked, _ = cv2.calcOpticalFlowPyrLK(
            self.pixels, laid, self._corners, self._corners.copy(), None, None, (_PATCH, _PATCH), levels
        )
        return moved, (tracked.ravel() > 0) & ((_patches(laid, moved) * self._patches).sum(axis=1) > _ALIKE)

    def _merit(self, fit: _Fit) -> float:
        """The share of the corners that it finds. A form that looks the same upside down is taken to be upright."""
        homography, corners, _ = fit
        upright = homography[0, 0] > abs(homography[1, 0])
        return len(corners) / len(self._corners) - (0 if upright else 1 - _SETTLED + 0.01)

    def _matches(self, page: Array) -> tuple[Array, ...]:
        """Points of the form, and the same on the page."""
        points, descriptors = _features(page)
        pairs = (
            cv2.BFMatcher().knnMatch(self._descriptors, descriptors, 2)
            if min(len(points), len(self._points)) > 1
            else ()
        )
        matches = [
            (best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < _DISTINCT * second.distance
        ]
        ours, theirs = np.array(matches, int).reshape(-1, 2).T
        return self._points[ours], points[theirs]

    def _filling_guesses(self, page: Array) -> Iterator[Array]:
        """A bare grid has no feature that occurs once. It is taken to fill the page, any way up, but for a shift."""
        turn = np.eye(3)
        for _ in range(4):
            filling = _from_shares(page) @ turn @ np.linalg.inv(_from_shares(self.pixels))
            coarse = (rescale(each, 1 / _COARSER) for each in (self.pixels, self._laid_over(page, filling)))
            across, down = np.multiply(cv2.phaseCorrelate(*(each.astype(np.float32) for each in coarse))[0], _COARSER)
            yield filling @ np.array([[1, 0, across], [0, 1, down], [0, 0, 1]])
            turn = np.array([[0, -1, 1], [1, 0, 0], [0, 0, 1]]) @ turn

    def _refined(self, page: Array, homography: Array) -> _Fit:
        """Each round reaches corners further out."""
        best = homography, self._corners[:0], self._corners[:0]
        for _ in range(_ROUNDS):
            moved, found = self._tracked(self._laid_over(page, homography))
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
            page, homography, self.pixels.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )


def _guesses(ours: Array, theirs: Array) -> Iterator[Array]:
    if len(ours) < _FEWEST_CORNERS:
        return
    if (homography := cv2.findHomography(ours, theirs, cv2.USAC_MAGSAC, _SLACK)[0]) is not None:
        yield homography
    # Matches along one line, such as a title, fix no perspective.
    if (turn := cv2.estimateAffinePartial2D(ours, theirs, ransacReprojThreshold=_SLACK)[0]) is not None:
        yield np.vstack([turn, (0, 0, 1)])


def _foreshortened(homography: Array, matched: Array, size: Array) -> Iterator[Array]:
    """Features in one corner of a form leave open how far away its other end is."""
    x, y = np.median(matched, axis=0).tolist()
    about = np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
    for stretch, lean in product((0.9, 1.0, 1.1), (-0.2, -0.1, 0.0, 0.1, 0.2)):
        yield homography @ about @ np.array([[1, 0, 0], [0, stretch, 0], [0, lean / size[1], 1]]) @ np.linalg.inv(about)


def _from_shares(pixels: Array) -> Array:
    """OpenCV counts from the centres of pixels."""
    return np.array([[pixels.shape[1], 0, -0.5], [0, len(pixels), -0.5], [0, 0, 1]])


def print_on(grey: Array, side: int = SIDE) -> Array:
    """Light on black, with shadows gone and pale print nearly as strong as dark."""
    scale = side / max(grey.shape)
    grey = resized(grey, (max(1, round(grey.shape[1] * scale)), max(1, round(len(grey) * scale))))
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, _PAPER_KERNEL)
    darkness = cv2.divide(paper - grey, np.maximum(paper, 64), scale=255)
    return np.asarray(cv2.GaussianBlur(cv2.LUT(darkness, _STRENGTHS), (0, 0), 0.8))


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
