"""Take the steps of a run: validate, keep the best weights, save checkpoints and stop safely."""

import math
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from capsserve.errors import CapsserveError
from capsserve.nn.weights import stored_tensors

from ..data.loading import TrainingData
from ..data.self_teaching import SelfTeaching
from ..output.checkpoints import CHECKPOINT_FILE, METRICS_FILE, Metrics, Record, write_checkpoint, write_metrics
from ..output.plots import plot_curves, plot_reconstructions
from ..output.progress import StopRequest, progress_bar
from .cluster import Cluster
from .learner import Learner, learning_rate
from .validation import validate

# Reading a loss makes the processor wait for the GPU, so there it is read only this often.
_GPU_STEPS_PER_LOOK = 50
_PLOT_SECONDS = 60


class Loop:
    def __init__(self, learner: Learner, data: TrainingData, record: Record, out: Path, cluster: Cluster) -> None:
        self.record = record
        self.best = {name: tensor.clone() for name, tensor in stored_tensors(learner.average).items()}
        self._learner, self._data, self._out, self._cluster = learner, data, out, cluster
        self._loss_sums = torch.zeros(2, device=cluster.device)  # Since the last validation.
        self._saved_step = record.step
        self._saved_at = self._plotted_at = time.monotonic()

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for name, tensor in self._tensors().items():
            if name not in saved or saved[name].shape != tensor.shape:
                raise CapsserveError(f"{self._out / CHECKPOINT_FILE} does not fit this network: train in a new folder")
            tensor.copy_(saved[name])

    def run(self) -> None:
        with StopRequest() as stop, progress_bar(self.record, self._cluster.leads) as show:
            self._save()
            started = time.monotonic() - self.record.seconds
            while not self.record.done:
                step = self._advance()
                self.record = self.record.model_copy(update={"step": step, "seconds": time.monotonic() - started})
                losses, stopping, saving = self._agree(stop.requested)
                if step % self.record.recipe.validate_every == 0 or step == self.record.recipe.steps:
                    line = Metrics.model_validate_json(self._cluster.from_leader(partial(self._validate, losses)))
                    self._note(line)
                if self.record.done or stopping or saving:
                    self._save()
                show(self.record, sum(losses))
                if stopping and not self.record.done:
                    raise CapsserveError(f"stopped after step {step:,}: run the same command with --resume to go on")

    def _advance(self) -> int:
        """Take the steps up to the next look at the loss, and return the last one's number."""
        recipe, done = self.record.recipe, self.record.step
        stride = _GPU_STEPS_PER_LOOK if self._cluster.device.type == "cuda" else 1
        last = min(done + stride, recipe.steps, (done // recipe.validate_every + 1) * recipe.validate_every)
        for step in range(done + 1, last + 1):
            if isinstance(self._data.sampler, SelfTeaching):
                self._data.sampler.before_step(step, recipe.steps, self._learner.average)
            self._loss_sums += self._learner.step(step)
        return last

    def _agree(self, stop_requested: bool) -> tuple[list[float], bool, bool]:
        """The mean losses since the last validation, and whether to stop and to save: the same on every process."""
        recipe = self.record.recipe
        save_due = time.monotonic() - self._saved_at >= recipe.checkpoint_seconds
        wishes = self._loss_sums.new_tensor([stop_requested, save_due])
        *sums, stopping, saving = self._cluster.mean(torch.cat([self._loss_sums, wishes])).tolist()
        self._require_finite(math.isfinite(sum(sums)), "loss")
        steps = (self.record.step - 1) % recipe.validate_every + 1
        return [total / steps for total in sums], stopping > 0, saving > 0

    def _validate(self, losses: list[float]) -> bytes:
        record, data = self.record, self._data
        result = validate(self._learner.average, record.recipe.loss, data.validation, data.manifest.digit_counts)
        self._require_finite(math.isfinite(result.loss), "validation loss")
        line = Metrics(
            step=record.step,
            seconds=round(record.seconds, 2),
            rate=learning_rate(record.recipe.optimiser, record.step, record.recipe.steps),
            classification_loss=losses[0],
            reconstruction_loss=losses[1],
            validation_loss=result.loss,
            validation_error=result.error,
        )
        if time.monotonic() - self._plotted_at >= _PLOT_SECONDS:
            plot_curves([*record.history, line], self._out)
            plot_reconstructions(self._learner.average, data.validation, self._out)
            self._plotted_at = time.monotonic()
        return line.model_dump_json().encode()

    def _note(self, line: Metrics) -> None:
        self._loss_sums.zero_()
        self.record = self.record.model_copy(update={"history": (*self.record.history, line)})
        if self.record.best is line:
            for name, tensor in stored_tensors(self._learner.average).items():
                self.best[name].copy_(tensor)
        if self._cluster.leads:
            write_metrics(self._out / METRICS_FILE, self.record)

    def _save(self) -> None:
        self._cluster.from_leader(self._write)
        self._saved_step, self._saved_at = self.record.step, time.monotonic()

    def _write(self) -> None:
        tensors = self._tensors()
        # The loss is from before the step's update, so it does not vouch for the weights.
        self._require_finite(all(bool(tensor.isfinite().all()) for tensor in tensors.values()), "update")
        write_checkpoint(self._out / CHECKPOINT_FILE, self.record, tensors)
        write_metrics(self._out / METRICS_FILE, self.record)  # A killed run's may be ahead of its checkpoint.

    def _tensors(self) -> dict[str, Tensor]:
        best = {f"best.{name}": tensor for name, tensor in self.best.items()}
        lessons = {"lessons": self._data.sampler.lessons} if isinstance(self._data.sampler, SelfTeaching) else {}
        return self._learner.tensors() | best | lessons | {"loss_sums": self._loss_sums}

    def _require_finite(self, finite: bool, what: str) -> None:
        if not finite:
            raise CapsserveError(
                f"the {what} is not finite at step {self.record.step:,}; {self._out / CHECKPOINT_FILE} keeps step "
                f"{self._saved_step:,}, the last good one saved: go on with --resume and a lower rate, such as "
                f"--set optimiser.rate={self.record.recipe.optimiser.rate / 4:.2g}"
            )
