"""What a caller can ask for when pictures are read."""

from dataclasses import dataclass
from typing import Literal

from .errors import UsageError
from .images.settings import Limits
from .manifest import Manifest

Digits = Literal["auto", 1, 2]

_DIGITS_BY_NAME: dict[str, Digits] = {"auto": "auto", "1": 1, "2": 2}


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
    limits: Limits = Limits()

    def check(self, manifest: Manifest) -> None:
        """Refuse what this model cannot do, before any picture is read."""
        counts = [count for count in manifest.digit_counts if count]
        if self.digits != "auto" and self.digits not in counts:
            choices = " or ".join(["auto", *map(str, counts)])
            raise UsageError(f"model {manifest.name} does not read digits={self.digits}: use {choices}")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise UsageError(f"min_confidence is {self.min_confidence}: give a value from 0 to 1")
        if self.reconstructions and not manifest.architecture.decoder:
            raise UsageError(f"model {manifest.name} has no decoder, so it cannot draw reconstructions")
