"""What every reader needs to know beside its fields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from ..errors import UsageError
from ..images.notices import Notice
from ..images.settings import WINDOW
from ..images.tiles import Finder
from ..prediction import Prediction
from ..tensors import Floats
from .model_facts import ModelFacts
from .options import ReadOptions
from .uncertainty import spread


def _needs_a_loaded_model(*_: object) -> NoReturn:
    raise UsageError("reconstructions and uncertainty need capsserve itself")


@dataclass(frozen=True)
class Context:
    manifest: ModelFacts  # Of the model that was named.
    options: ReadOptions
    finder: Finder
    reconstruct: Callable[[Floats, Sequence[int]], Floats] = _needs_a_loaded_model
    draws: Callable[[Floats], Floats] = _needs_a_loaded_model
    # Is shown each batch of answers, and may raise to stop a reading whose answer grows too large.
    watch: Callable[[Sequence[Prediction]], object] = len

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


def with_confidence_warning(answer: Prediction, options: ReadOptions) -> Prediction:
    warnings = [] if answer.confidence is None else confidence_warnings(answer.confidence, options)
    return replace(answer, warnings=[*answer.warnings, *warnings]) if warnings else answer
