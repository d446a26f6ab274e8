"""What every reader needs to know beside its pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from capsserve.images.notices import Notice
from capsserve.images.settings import WINDOW
from capsserve.tensors import Floats

from .options import ReadOptions
from .traits import Traits
from .uncertainty import spread


@dataclass(frozen=True)
class Context:
    manifest: Traits  # Of the model that was named.
    options: ReadOptions
    reconstruct: Callable[[Floats, Sequence[int]], Floats]
    draws: Callable[[Floats], Floats]

    @property
    def window(self) -> int:
        """The width of the line reader's input."""
        return self.manifest.input_size[2] if self.manifest.reads_lines else WINDOW

    def uncertainty(self, images: Floats) -> float | None:
        """The uncertainty of the least certain image, if it was asked for."""
        if not self.options.uncertainty:
            return None
        return round(float(spread(self.draws(images)).max()), 6) if len(images) else 0.0


def confidence_warnings(confidence: float, options: ReadOptions) -> list[Notice]:
    if options.min_confidence is None or confidence >= options.min_confidence:
        return []
    return [Notice("low_confidence", f"confidence {confidence:.4g} is below {options.min_confidence:g}")]
