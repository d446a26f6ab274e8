"""Run a model on a trial and sum up how it did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from capsserve.backends.batches import join
from capsserve.bundle.manifest import Manifest, Measurement
from capsserve.reading.decisions import decide
from capsserve.tensors import Floats, Integers, Outputs, fit_batch

from .datasets import as_floats
from .measures import confusion_matrix, unmatched, wilson_interval, wrong_images
from .progress_bar import with_progress
from .trials import Trial

_BATCH = 128


@dataclass(frozen=True)
class Result:
    """The model is told how many digits there are, as in the literature, except for `auto_error`."""

    trial: Trial
    labels: tuple[str, ...]
    answers: Integers  # The same shape as the trial's truth.
    confidence: Floats
    auto_error: float

    @property
    def mistakes(self) -> list[int]:
        """The wrongly answered images, the most confident first."""
        wrong = np.flatnonzero(wrong_images(self.answers, self.trial.truth))
        return [int(index) for index in wrong[np.argsort(-self.confidence[wrong], kind="stable")]]

    @property
    def measurement(self) -> Measurement:
        truth = self.trial.truth
        return Measurement(
            dataset=self.trial.title,
            images=len(truth),
            error=float(wrong_images(self.answers, truth).mean()),
            per_digit_error=float(unmatched(truth, self.answers).mean()) if truth.shape[1] > 1 else None,
        )

    def interval(self, rate: float) -> tuple[float, float]:
        """Images made from the same digits are not independent, so only as many count as there were originals."""
        return wilson_interval(rate, self.trial.originals)

    def to_dict(self) -> dict[str, Any]:
        measured, trial = self.measurement, self.trial
        per_digit = measured.per_digit_error
        return measured.model_dump() | {
            "interval": self.interval(measured.error),
            "per_digit_interval": None if per_digit is None else self.interval(per_digit),
            "auto_error": self.auto_error,
            "labels": self.labels,
            "confusion": confusion_matrix(self.answers, trial.truth, len(self.labels)).tolist(),
            "mistakes": [
                {
                    "index": index,
                    "source": trial.sources[index] if trial.sources else None,
                    "truth": trial.truth[index].tolist(),
                    "digits": self.answers[index].tolist(),
                }
                for index in self.mistakes
            ],
        }


def run_trial(trial: Trial, manifest: Manifest, run: Callable[[Floats], Outputs]) -> Result:
    """Measure a model on a test set. `run` takes a batch that fits the model."""
    starts = range(0, len(trial.images), _BATCH)
    batches = (trial.images[start : start + _BATCH] for start in with_progress(starts, len(starts), "testing"))
    outputs = join([run(fit_batch(as_floats(batch), manifest.input_size)) for batch in batches])
    count = trial.truth.shape[1]
    given = decide(outputs, 1 if count == 1 else 2, manifest.digit_counts, manifest.calibration)
    auto = decide(outputs, "auto", manifest.digit_counts, manifest.calibration)
    auto_error = float(wrong_images(auto.digits, trial.truth).mean())
    return Result(trial, manifest.labels, given.digits[:, :count], given.confidence, auto_error)
