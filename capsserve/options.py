"""What a caller can ask for when pictures are read."""

from dataclasses import dataclass

from .decisions import Digits as Digits
from .errors import UsageError
from .images.settings import Limits
from .manifest import Manifest
from .template import Template

_DIGITS_BY_NAME: dict[str, Digits] = {"auto": "auto", "1": 1, "2": 2, "row": "row"}


def parse_digits(value: object) -> Digits:
    """Accept the value as Python, a flag or a query gives it."""
    try:
        return _DIGITS_BY_NAME[str(value)]
    except KeyError:
        raise UsageError(f"digits is {value!r}: choose from {', '.join(_DIGITS_BY_NAME)}") from None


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

    def check(self, manifest: Manifest) -> None:
        """Refuse what this model cannot do, before any picture is read."""
        modes: list[Digits] = ["auto", *(count for count in manifest.digit_counts if count)]
        if 1 in modes and manifest.preparation.method == "ink":
            modes.append("row")
        for digits in [region.digits for region in self.template.regions] if self.template else [self.digits]:
            if digits not in modes:
                choices = " or ".join(map(str, modes))
                raise UsageError(f"model {manifest.name} does not read digits={digits}: use {choices}")
        if self.raw and (self.template or self.digits == "row"):
            raise UsageError("raw pictures are not searched for writing: leave raw off for a row or a template")
        if self.template and self.digits != "auto":
            raise UsageError("a template gives digits for each region: leave digits out")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise UsageError(f"min_confidence is {self.min_confidence}: give a value from 0 to 1")
        if self.reconstructions and not manifest.architecture.decoder:
            raise UsageError(f"model {manifest.name} has no decoder, so it cannot draw reconstructions")
        if self.uncertainty and not manifest.architecture.draws:
            raise UsageError(f"model {manifest.name} stores no draws, so it has no uncertainty: use uncertainty-mnist")
