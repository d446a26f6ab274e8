"""Lay a page over the picture of its form: roughly by features that occur once, then exactly by every corner."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import cv2
import numpy as np

from .boxes import mapped_corners
from .decode import Decoded
from .notices import PictureError
from .pixels import grey_of
from .planes import Array, Box, rescale, resized, window
from .print_words import differ, printed_words
from .tiles import Finder

_SIDE = 900  # The longer side at which pages are compared. Lengths below are in its pixels.
_PAPER_KERNEL = np.ones((15, 15), np.uint8)
_FEATURES, _CORNERS = 1500, 500
_DISTINCT = 0.75  # A feature's best match must be this much nearer than its second, which those of a grid never are.
_PATCH = 15  # The side of the square around a corner that is compared. It is less than a grid's step.
_ALIKE = 0.6  # The correlation from which two such squares show the same print.
_SLACK = 4.0  # How far a bent sheet may leave the homography.
_NEAR = 70.0  # The reach of the corners that correct a field for that.
_FEWEST_CORNERS = 8
# Shares of the form's corners that are found: on any page of it, on one that is laid well, and beyond improving.
_SAME_FORM, _LIKELY, _SETTLED = 0.5, 0.7, 0.96
_ROUNDS, _FOLDED_ROUNDS = 4, 8
_MOSTLY_BLACK = 0.8  # A form with more than this share of its print in black looks the same without the rest.
_BLANK_SIDE, _WORDS_SIDE = 2000, 1400  # At which fields and printed words are compared with the form's.
_DARKNESSES = (np.arange(256) / 255 - 0.04).clip(0)
_STRENGTHS = np.rint(300 * _DARKNESSES / (_DARKNESSES + 0.2)).astype(np.uint8)

Shares = tuple[float, float, float, float]  # A box, in shares of its picture's width and height.
_Fit = tuple[Array, Array, Array]  # A homography, the corners that it finds, and their offsets.


@dataclass(frozen=True)
class Alignment:
    """Where a form's points lie on a page. Both are in shares of their picture's width and height."""

    homography: Array
    corners: Array  # The form's corners that were found.
    offsets: Array  # How far from the homography's place each was, in the form.
    form_size: Array

    def shifts(self, points: Array) -> Array:
        """How far a bent sheet has moved these points of the form, [N, 2], from where the homography puts them."""
        return _spread(self.offsets, self.corners * self.form_size, points * self.form_size)

    def moved(self, box: Shares) -> Shares:
        """A box of the form, with its sides where the page's print has them."""
        x, y, width, height = box
        sides = np.array([(x, y + height / 2), (x + width / 2, y), (x + width, y + height / 2), (x + width / 2, y + height)])
        left, top, right, bottom = (sides + self.shifts(sides))[range(4), (0, 1, 0, 1)].tolist()
        return left, top, max(right - left, width / 2), max(bottom - top, height / 2)


class Form:
    """What is printed on a form. Whatever is inside `fields`, given as shares of the picture, may differ on a page."""

    def __init__(self, picture: Decoded, fields: Sequence[Shares]) -> None:
        colours = picture.view(_BLANK_SIDE)
        self._grey, self._fields = rescale(grey_of(colours), min(1, _BLANK_SIDE / max(colours.shape))), fields
        self.size = self._grey.shape[1], len(self._grey)
        self._whole = _Print(_print_on(self._grey, _SIDE), fields)
        # Scanners drop coloured print out on purpose. What is left of a form then is its black.
        black = _print_on(colours.max(axis=2), _SIDE) if colours.ndim == 3 else self._whole.pixels
        self._black = _Print(black, fields) if black.sum() < _MOSTLY_BLACK * self._whole.pixels.sum() else None
        self._words: tuple[Array, list[Box]] | None = None

    @property
    def has_print(self) -> bool:
        return self._whole.has_corners

    def align(self, picture: Decoded) -> Alignment:
        page = _print_on(picture.view(_SIDE, grey=True), _SIDE)
        for each in filter(None, (self._whole, self._black)):
            if each.has_corners and (alignment := each.align(page)):
                return alignment
        if self._black and not self._black.has_corners:
            raise PictureError(
                "page_mismatch",
                "does not show the template's form. If the scanner drops its coloured print out, nothing is left to "
                "align by: scan without that, or give the form black marks in its corners",
            )
        raise PictureError("page_mismatch", "does not look like the template's form: check that it is the right page")

    def blank(self, box: Shares) -> Array | None:
        x, y, width, height = np.rint(np.multiply(box, self.size * 2)).astype(int).tolist()
        pixels = self._grey[window((x, y, width, height))]
        return pixels if pixels.size else None

    def has_other_words(self, page: Array, alignment: Alignment, finder: Finder) -> bool:
        if self._words is None:
            ink = _print_on(self._grey, _WORDS_SIDE)
            grey = resized(self._grey, (ink.shape[1], len(ink)))
            boxes = np.rint(np.multiply(self._fields, ink.shape[::-1] * 2)).astype(int).tolist()
            self._words = ink, printed_words(grey, ink, boxes, finder)
        ink, words = self._words
        if not words:
            return False
        size, grey = (ink.shape[1], len(ink)), grey_of(page)
        corners = mapped_corners((0, 0, 1, 1), alignment.homography) * grey.shape[::-1]
        scale = min(1, 1.3 * math.hypot(*size) / math.dist(corners[0], corners[2]))
        grey = resized(grey, (max(1, round(grey.shape[1] * scale)), max(1, round(len(grey) * scale))))
        laid = _print_on(cut_field(grey, alignment.homography, size), _WORDS_SIDE)
        middles = np.array([(x + width / 2, y + height / 2) for x, y, width, height in words]) / size
        return differ(ink, laid, words, alignment.shifts(middles) * size)


class _Print:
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

    def align(self, page: Array) -> Alignment | None:
        """None if the page is not of this form."""
        fits, filling = [], self._filling_guesses(page)
        # Most scans lie nearly straight, and need no features.
        for guess in chain(islice(filling, 1), self._matched_guesses(page)):
            fits.append(self._refined(page, guess))
            if self._merit(fits[-1]) >= _SETTLED:
                break
        if max(map(self._merit, fits)) < _LIKELY:
            fits += [self._refined(page, guess) for guess in filling]
        fit = max(fits, key=self._merit)
        homography, corners, offsets = self._bent(page, fit) if self._merit(fit) < _SETTLED else fit
        if len(corners) < _SAME_FORM * len(self._corners):
            return None
        in_shares = np.linalg.inv(_from_shares(page)) @ homography @ _from_shares(self.pixels)
        return Alignment(in_shares, corners / self._size, offsets / self._size, self._size)

    def _bent(self, page: Array, fit: _Fit) -> _Fit:
        """A fold moves the print beyond it further and further. Each corner that is found leads to its neighbours."""
        homography, corners, offsets = fit
        laid = self._laid_over(page, homography)
        for _ in range(_FOLDED_ROUNDS * (len(corners) >= _FEWEST_CORNERS)):
            expected = (self._corners + _spread(offsets, corners, self._corners)).astype(np.float32)
            moved, tracked, _ = cv2.calcOpticalFlowPyrLK(
                self.pixels, laid, self._corners, expected.copy(), None, None, (_PATCH, _PATCH), 1,
                flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
            )  # fmt: skip
            found = (tracked.ravel() > 0) & ((_patches(laid, moved) * self._patches).sum(axis=1) > _ALIKE)
            own, shifts = self._corners[found], (moved - self._corners)[found]
            agree = np.hypot(*(shifts - _spread(shifts, own, own)).T) < _SLACK if len(own) else found[found]
            if agree.sum() <= len(corners):
                break
            corners, offsets = own[agree], shifts[agree]
        return homography, corners, offsets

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
            filling = _from_shares(page) @ turn @ np.linalg.inv(_from_shares(self.pixels))
            (across, down), _ = cv2.phaseCorrelate(
                self.pixels.astype(np.float32), self._laid_over(page, filling).astype(np.float32)
            )
            yield filling @ np.array([[1, 0, across], [0, 1, down], [0, 0, 1]])
            turn = np.array([[0, -1, 1], [1, 0, 0], [0, 0, 1]]) @ turn

    def _refined(self, page: Array, homography: Array) -> _Fit:
        """Each round reaches corners further out."""
        best = homography, self._corners[:0], self._corners[:0]
        for _ in range(_ROUNDS):
            laid = self._laid_over(page, homography)
            moved, tracked, _ = cv2.calcOpticalFlowPyrLK(
                self.pixels, laid, self._corners, self._corners.copy(), None, None, (_PATCH, _PATCH), 1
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
            page, homography, self.pixels.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )


def cut_field(page: Array, to_page: Array, size: tuple[int, int]) -> Array:
    """Pixels of this width and height, which `to_page` takes as shares to shares of the page."""
    field = np.empty((*size[::-1], *page.shape[2:]), np.uint8)
    in_pixels = _from_shares(page) @ to_page @ np.linalg.inv(_from_shares(field))
    return cv2.warpPerspective(
        page, in_pixels, size, field, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    )


def _spread(offsets: Array, corners: Array, points: Array) -> Array:
    """The offsets at these points, from those at the corners. The nearest count most, however far away they are."""
    distances = (points**2).sum(axis=1)[:, None] + (corners**2).sum(axis=1) - 2 * points @ corners.T
    weights = 1 / (1 + np.maximum(distances, 0) / _NEAR**2) ** 3
    return np.asarray(weights @ offsets / weights.sum(axis=1, keepdims=True))


def _from_shares(pixels: Array) -> Array:
    """OpenCV counts from the centres of pixels."""
    return np.array([[pixels.shape[1], 0, -0.5], [0, len(pixels), -0.5], [0, 0, 1]])


def _print_on(grey: Array, side: int) -> Array:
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
