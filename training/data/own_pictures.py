"""The writing in a user's folder, found once and kept, so that any reader can be asked what it says."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import cv2
import numpy as np

from capsserve.evaluation.datasets import DataError
from capsserve.evaluation.progress_bar import with_progress
from capsserve.images.crops import cut_line
from capsserve.images.found import FoundLine
from capsserve.images.planes import Array
from capsserve.model import Model
from capsserve.prediction import Prediction
from capsserve.reading.context import Context
from capsserve.reading.field import Field, FoundPage
from capsserve.reading.options import ReadOptions
from capsserve.reading.pipeline import find_fields, read_pages
from capsserve.reading.sources import pages_of
from capsserve.reading.steps import complete
from capsserve.reading.template import Template
from capsserve.reading.upright import upright
from capsserve.scoring.listing import Listing, locate
from capsserve.tensors import Floats, Outputs

FEWEST_NUMBERS = 200  # With fewer, a reader learns its own mistakes by heart.
_FEWEST_TEXTS = 10
_MOST_NUMBERS, _MOST_BYTES = 4000, 2**29  # More are not seen often enough in a run to add anything.
_SAME_PICTURE = 0.985  # The correlation of two lines that are copies, though saved or scaled anew.

Reader = Callable[[Floats], Outputs]


@dataclass(frozen=True)
class OwnLine:
    found: FoundLine
    box: list[int]  # In its picture.
    page: int  # Its place among the pages that are kept.
    title: str
    field: str | None


@dataclass(frozen=True)
class OwnPictures:
    pages: list[FoundPage]
    lines: list[OwnLine]
    context: Context
    checksum: str
    skipped: tuple[str, ...]

    def read(self, reader: Reader, lines: Sequence[OwnLine]) -> list[Prediction | None]:
        """As `predict` would, so that types, columns and sums have their say. None for a line that gives no number."""
        wanted = sorted({line.page for line in lines})
        steps = read_pages((self.pages[page] for page in wanted), self.context)
        answers = dict(zip(wanted, complete(steps, lambda request: reader(request.images)), strict=True))
        numbers = {page: [(_middle(each.boxes), each) for each in _numbers(answer)] for page, answer in answers.items()}
        return [_in_box(line.box, numbers[line.page]) for line in lines]


def open_own_pictures(folder: Path, template: Template | None, model: Model, labelled: Collection[Path]) -> OwnPictures:
    """All but the `labelled` files. Of a large folder, a seeded choice."""
    context, listing = model.context(ReadOptions(template=template, pages="all")), Listing(str(folder))
    files = sorted((locate(listing.root, entry.path), entry.source) for entry in listing.entries(()))
    Random(0).shuffle(files)
    files = [file for file in files if Path(file[0]).resolve() not in labelled]
    sources = (
        source
        for path, name in with_progress(files, len(files), "finding numbers")
        for source in pages_of(path, context.options, name)
    )
    pages, lines, skipped, size = list[FoundPage](), list[OwnLine](), [], 0
    for source in sources:
        page = find_fields(source, context)
        page = model.complete(upright(replace(page, fields=list(page.fields)), context))
        skipped += [page.error.message] if page.error else []
        title = f"{source.name}, page {source.page}" if source.page and source.page > 1 else str(source.name)
        if own := [
            _own_line(field, len(pages), title) for field in page.fields if field.found and field.found.number > 0.5
        ]:
            pages, lines = [*pages, page], lines + own
            size += sum({id(each): each.nbytes for field in page.fields for each in field.arrays}.values())
        if len(lines) >= _MOST_NUMBERS or size > _MOST_BYTES:
            break
    checksum = hashlib.sha256(b"".join(repr((line.title, line.box)).encode() for line in lines)).hexdigest()
    return OwnPictures(pages, _without_copies(lines), context, checksum, tuple(skipped))


def too_little(pictures: OwnPictures, reader: Reader) -> str | None:
    """Why a reader cannot learn from them without labels, if it cannot."""
    count = len(pictures.lines)
    texts = [each.text for each in pictures.read(reader, pictures.lines[: 4 * FEWEST_NUMBERS]) if each]
    if not texts:
        return "no numbers were found in its pictures"
    if len(texts) < FEWEST_NUMBERS:
        return (
            f"it holds {min(count, len(texts)):,} different pictures of numbers, and it takes {FEWEST_NUMBERS} or more"
        )
    if len(set(texts)) < _FEWEST_TEXTS:
        return f"its numbers have only {len(set(texts))} different values, and it takes {_FEWEST_TEXTS} or more"
    return None


def refuse(folder: Path, cause: str, pictures: OwnPictures) -> DataError:
    unread = f" ({len(pictures.skipped):,} could not be read: {pictures.skipped[0]})" if pictures.skipped else ""
    return DataError(f"{folder} is too small to learn from: {cause}{unread}; add pictures, or give --labels")


def _own_line(field: Field, page: int, title: str) -> OwnLine:
    assert field.found is not None
    x, y, width, height = field.found.line.box(0.1)
    box = field.frame.box(
        np.array([(x, y), (x + width, y), (x, y + height), (x + width, y + height)]), field.found.patch.to_picture
    )
    name = field.region.name if field.region else None
    return OwnLine(field.found, box, page, f"{title}, {name}" if name else title, name)


def _without_copies(lines: list[OwnLine]) -> list[OwnLine]:
    """A copy of a picture teaches nothing more, and nor does a number that is printed on every page."""
    if not lines:
        return lines
    small = np.array(
        [
            cv2.resize(
                cut_line(each.found.patch.pixels, each.found.line)[0], (48, 16), interpolation=cv2.INTER_AREA
            ).ravel()
            for each in lines
        ]
    )
    small -= small.mean(axis=1, keepdims=True)
    small = small / (np.linalg.norm(small, axis=1, keepdims=True) + 1e-6)
    is_copy = np.tril(small @ small.T > _SAME_PICTURE, -1).any(axis=1)
    return [line for line, copy in zip(lines, np.ravel(is_copy), strict=True) if not copy]


def _numbers(answer: Prediction) -> Iterator[Prediction]:
    for part in answer.parts:
        yield from _numbers(part)
    if answer.boxes and not answer.parts:
        yield answer


def _middle(boxes: list[list[int]]) -> Array:
    return np.asarray(np.mean([(x + width / 2, y + height / 2) for x, y, width, height in boxes], axis=0))


def _in_box(box: list[int], numbers: Sequence[tuple[Array, Prediction]]) -> Prediction | None:
    x, y, width, height = box
    inside = [each for (across, down), each in numbers if x <= across <= x + width and y <= down <= y + height]
    return inside[0] if len(inside) == 1 else None
