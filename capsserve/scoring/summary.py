"""What a result holds, gathered in one pass over its rows."""

import bisect
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from capsserve.bundle.manifest import Manifest
from capsserve.images.notices import unread_pages
from capsserve.reading.alphabet import SIGNS
from capsserve.reading.options import ReadOptions, is_line_mode
from capsserve.review.items import items_of

from .entries import Record
from .formats import LEFT_OUT, doubtful_below
from .meter import as_rate

BINS = 20
_EXAMPLES = 48
_KINDS_NAMED = 4
_DOUBTS = ("low_confidence", "invalid_value", "ambiguous_value", "page_mismatch", *LEFT_OUT)


class Example(NamedTuple):
    path: str
    record: Record


@dataclass
class Summary:
    """Each row is counted once: as failed, else doubtful, else empty, else read."""

    manifest: Manifest
    options: ReadOptions
    skipped: Counter[str]
    listed: int  # Images that this run found.
    scored: int  # Those of them that had no row yet.
    seconds: float  # Spent on those.
    storage_errors: int = 0  # Pictures that S3 did not hand over.
    outdated: int = 0  # Rows from another preparation whose pictures could not be read again.
    to_review: int = 0  # Digits, numbers and fields under the confidence that a workbook marks.
    has_numbers: bool = False
    tables: int = 0
    corrections: int | None = None  # That this run took in.
    notes: list[str] = field(default_factory=list)
    read: int = 0
    empty: int = 0
    doubtful: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    unread_pages: int = 0
    labelled: int = 0
    right: int = 0
    histogram: list[int] = field(default_factory=lambda: [0] * BINS)
    least_confident: list[Example] = field(default_factory=list)
    failures: list[Example] = field(default_factory=list)
    _folder_labels: tuple[str, list[str] | None] = ("", None)

    @property
    def failed(self) -> int:
        return self.errors.total()

    @property
    def images(self) -> int:
        return self.read + self.empty + self.doubtful + self.failed

    @property
    def accuracy(self) -> float | None:
        return self.right / self.labelled if self.labelled else None

    @property
    def unread_line(self) -> str:
        return f"pages not read: {self.unread_pages:,}; leave --pages out to read them"

    def add(self, path: str, record: Record) -> None:
        if record["error"]:
            self.errors[record["error"]["code"]] += 1
            if len(self.failures) < _EXAMPLES:
                self.failures.append(Example(path, record))
            return
        self.unread_pages += sum(unread_pages(**warning) for warning in record["warnings"])
        answers = [*record.get("fields", {}).values()] or record.get("numbers") or [record]
        page = items_of(record, self.options.template)
        to_review = sum(item.confidence < doubtful_below(self.options) for item in page.items)
        self.tables += len(page.grids)
        self.to_review += to_review
        self.has_numbers |= record.get("kind") in ("number", "page")
        if to_review or any(warning["code"] in _DOUBTS for warning in record["warnings"]):
            self.doubtful += 1
        elif any(answer["digits"] or answer.get("text") for answer in answers):
            self.read += 1
        else:
            self.empty += 1
        self.histogram[min(int(record["confidence"] * BINS), BINS - 1)] += 1
        kept = self.least_confident
        if len(kept) < _EXAMPLES or record["confidence"] < _confidence(kept[-1]):
            bisect.insort(kept, Example(path, record), key=_confidence)
            del kept[_EXAMPLES:]
        if expected := self.expected_labels(path):
            self.labelled += 1
            self.right += self.agrees(record, expected)

    def agrees(self, record: Record, expected: list[str]) -> bool:
        """Whether an answer matches its label. Only a number has an order: an overlapping pair comes best first."""
        labels: list[str] = record["labels"]
        if self.options.digits == "number":
            return "".join(expected) == str(record["text"])
        in_order = self.options.digits == "row" or record.get("kind") in ("number", "page")
        return expected == labels if in_order else sorted(expected) == sorted(labels)

    def expected_labels(self, path: str) -> list[str] | None:
        """What the image's own folder is named after or, failing that, the outermost subfolder."""
        folder = path.rpartition("/")[0]
        if folder != self._folder_labels[0]:
            names = folder.split("/")
            self._folder_labels = folder, self._labels_in(names[-1]) or self._labels_in(names[0])
        return self._folder_labels[1]

    def to_dict(self) -> dict[str, Any]:
        counts = ("images", "read", "empty", "doubtful", "failed", "scored", "labelled", "accuracy", "unread_pages")
        return {name: getattr(self, name) for name in counts} | {
            "skipped": self.skipped.total(),
            "seconds": round(self.seconds, 3),
        }

    def lines(self) -> list[str]:
        lines = [
            f"{self.images:,} images: {self.read:,} read, {self.empty:,} empty, {self.doubtful:,} doubtful, "
            f"{self.failed:,} failed{_kinds(self.errors)}",
            f"{self.skipped.total():,} skipped as non-images{_kinds(self.skipped)}",
        ]
        if self.unread_pages:
            lines.append(self.unread_line)
        if self.tables:
            lines.append(f"{self.tables:,} table{'s' * (self.tables > 1)} found")
        if self.corrections is not None:
            lines += [f"{self.corrections:,} checked or corrected answers taken in", *self.notes]
        if self.to_review:
            below = doubtful_below(self.options)
            lines.append(f"{self.to_review:,} answers to review: their confidence is under {below:g}")
        if self.labelled:
            lines.append(f"accuracy {self.accuracy:.2%}: {self.right:,} of {self.labelled:,} match their folder's name")
        if self.scored < self.images:
            gone = f", {self.images - self.listed:,} of them for files now gone" if self.images > self.listed else ""
            lines.append(f"{self.images - self.scored:,} rows kept from the earlier run{gone}")
        if self.scored:
            lines.append(f"{self.scored:,} scored in {self.seconds:.1f} s ({as_rate(self.scored / self.seconds)})")
        return lines

    def _labels_in(self, name: str) -> list[str] | None:
        """One label; two where the model reads pairs (27, 2_7, 2-7); or the whole text of a row."""
        if self.options.template:
            return None
        if name in self.manifest.labels:
            return [name]
        if is_line_mode(self.options.digits):
            signs = SIGNS if self.options.digits == "number" else ()
            return list(name) if set(name) <= {*self.manifest.labels, *signs} and set(name) - set(signs) else None
        pair = list(name) if len(name) == 2 else re.split(r"[ _+-]", name)
        if 2 in self.manifest.digit_counts and len(pair) == 2 and set(pair) <= set(self.manifest.labels):
            return pair
        return None


def _confidence(example: Example) -> float:
    return float(example.record["confidence"])


def _kinds(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    named = [f"{kind}: {count:,}" for kind, count in ranked[:_KINDS_NAMED]] + ["..."] * (len(ranked) > _KINDS_NAMED)
    return f" ({', '.join(named)})" if named else ""
