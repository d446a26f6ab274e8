"""What a caller can ask for when pictures are read."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

from ..errors import UsageError
from ..images.settings import Limits
from .decisions import Digits as Digits
from .model_facts import ModelFacts
from .template import Template

Pages = Literal["auto", "all", "first"]

_DIGITS_BY_NAME: dict[str, Digits] = {"auto": "auto", "1": 1, "2": 2, "row": "row", "number": "number"}


def parse_digits(value: object) -> Digits:
    """Accept the value as Python, a flag or a query gives it."""
    try:
        return _DIGITS_BY_NAME[str(value)]
    except KeyError:
        raise UsageError(f"digits is {value!r}: choose from {', '.join(_DIGITS_BY_NAME)}") from None


def parse_pages(value: object) -> Pages:
    if value not in get_args(Pages):
        raise UsageError(f"pages is {value!r}: choose first or all, or leave it out")
    return cast(Pages, value)


def is_line_mode(digits: Digits) -> bool:
    return digits in ("row", "number")


@dataclass(frozen=True)
class ReadOptions:
    digits: Digits = "auto"
    raw: bool = False
    min_confidence: float | None = None
    poses: bool = False
    reconstructions: bool = False
    crop: bool = False
    uncertainty: bool = False
    limits: Limits = Limits()
    template: Template | None = None  # Its regions have their own `digits`.
    pages: Pages = "auto"
    symbols_only: bool = False  # Whether `auto` takes the picture for one symbol or one pair, as `explain` draws it.
    poses_of_numbers: bool = True  # Whether `poses` is for the digits of numbers too, and not only for lone ones.

    def answers_in_text(self, manifest: ModelFacts) -> bool:
        """Whether every answer is a line or a form, and never a score for each class."""
        return is_line_mode(self.digits) or self.template is not None or manifest.reads_lines

    def suit(self, manifest: ModelFacts) -> bool:
        try:
            self.check(manifest)
        except UsageError:
            return False
        return True

    def check(self, manifest: ModelFacts) -> None:
        """Refuse what this model cannot do, before any picture is read."""
        if not (manifest.reads_symbols or manifest.reads_lines):
            raise UsageError(f"model {manifest.name} finds writing but does not read it: use digits or numbers")
        modes: list[Digits] = ["auto", *(count for count in manifest.digit_counts if count)]
        if manifest.reads_lines:
            modes = ["auto", 1, 2, "row", "number"] if self.template else ["auto", "row", "number"]
        elif 1 in modes and manifest.preparation.method in ("crop", "ink"):
            modes += ["row", "number"]
        for digits in [region.digits for region in self.template.regions] if self.template else [self.digits]:
            if digits not in modes:
                choices = " or ".join(map(str, modes))
                raise UsageError(f"model {manifest.name} does not read digits={digits}: use {choices}")
        if self.raw and self.answers_in_text(manifest):
            raise UsageError("raw pictures are not searched for writing: leave raw off for a number or a template")
        if self.template and self.digits != "auto":
            raise UsageError("a template gives digits for each region: leave digits out")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise UsageError(f"min_confidence is {self.min_confidence}: give a value from 0 to 1")
        if self.reconstructions and not manifest.reconstructs:
            raise UsageError(f"model {manifest.name} has no decoder, so it cannot draw reconstructions")
        if self.uncertainty and not manifest.has_draws:
            raise UsageError(f"model {manifest.name} stores no draws, so it has no uncertainty: use uncertainty-mnist")
