"""Take the steps of a run: validate, keep the best weights, save checkpoints and stop safely."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from capsserve.atomic import write_atomically
from capsserve.errors import CapsserveError
from capsserve.nn.weights import stored_tensors

from .checkpoints import CHECKPOINT_FILE, Metrics, Record, write_checkpoint
from .cluster import Cluster
from .data import TrainingData
from .learner import Learner, learning_rate
from .losses import Objective
from .progress import StopRequest, progress_bar
from .validation import validate

METRICS_FILE = "metrics.jsonl"

# Reading a loss makes the processor wait for the GPU, so there it is read only this often.
_GPU_STEPS_PER_LOOK = 50


class Loop:
    def __init__(self, learner: Learner, data: TrainingData, record: Record, out: Path, cluster: Cluster) -> None:
        self.record = record
        self.best = {name: tensor.clone() for name, tensor in stored_tensors(learner.average).items()}
        self._learner, self._data, self._out, self._cluster = learner, data, out, cluster
        self._loss_sums = torch.zeros(2, device=cluster.device)  # Since the last validation.
        self._saved_step = record.step
        self._saved_at = time.monotonic()

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for name, tensor in self._tensors().items():
            if name not in saved or saved[name].shape != tensor.shape:
                raise CapsserveError(f"{self._out / CHECKPOINT_FILE} does not fit this network: train in a new folder")
            tensor.copy_(saved[name])

    def run(self) -> None:
        recipe = self.record.recipe
        look_every = _GPU_STEPS_PER_LOOK if self._cluster.device.type == "cuda" else 1
        started = time.monotonic() - self.record.seconds
        with StopRequest() as stop, progress_bar(self.record, self._cluster.leads) as show:
            self._save()
            for step in range(self.record.step + 1, recipe.steps + 1):
                self._loss_sums += self._learner.step(step)
                validating = step % recipe.validate_every == 0 or step == recipe.steps
                if step % look_every and not validating:
                    continue
                self.record = self.record.model_copy(update={"step": step, "seconds": time.monotonic() - started})
                # Every process sees the same numbers, so all of them stop at the same step.
                shared = torch.cat([self._loss_sums, self._loss_sums.new_tensor([stop.requested])])
                *sums, stopping = self._cluster.mean(shared).tolist()
                self._require_finite(math.isfinite(sum(sums)), "loss")
                losses = [total / ((step - 1) % recipe.validate_every + 1) for total in sums]
                if validating:
                    self._validate(losses)
                if validating or stopping or time.monotonic() - self._saved_at >= recipe.checkpoint_seconds:
                    self._save()
                show(self.record, sum(losses))
                if stopping and step < recipe.steps:
                    raise CapsserveError(f"stopped after step {step:,}: run the same command with --resume to go on")

    def _validate(self, losses: list[float]) -> None:
        self._loss_sums.zero_()
        if not self._cluster.leads:
            return
        record, average = self.record, self._learner.average
        result = validate(Objective(average, record.recipe.loss), self._data.validation, self._data.digit_counts)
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
        self.record = record.model_copy(update={"history": (*record.history, line)})
        if self.record.best is line:
            for name, tensor in stored_tensors(average).items():
                self.best[name].copy_(tensor)

    def _save(self) -> None:
        if not self._cluster.leads:
            return
        tensors = self._tensors()
        # The loss is from before the step's update, so it does not vouch for the weights.
        self._require_finite(all(bool(tensor.isfinite().all()) for tensor in tensors.values()), "update")
        write_checkpoint(self._out / CHECKPOINT_FILE, self.record, tensors)
        lines = "".join(line.model_dump_json() + "\n" for line in self.record.history)
        write_atomically(self._out / METRICS_FILE, lines.encode())
        self._saved_step, self._saved_at = self.record.step, time.monotonic()

    def _tensors(self) -> dict[str, Tensor]:
        best = {f"best.{name}": tensor for name, tensor in self.best.items()}
        return self._learner.tensors() | best | {"loss_sums": self._loss_sums}

    def _require_finite(self, finite: bool, what: str) -> None:
        if not finite:
            raise CapsserveError(
                f"the {what} is not finite at step {self.record.step:,}; {self._out / CHECKPOINT_FILE} keeps step "
                f"{self._saved_step:,}, the last good one saved: train again with a lower optimiser.rate"
            )
