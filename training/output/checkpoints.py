"""A run's whole state in one safetensors file, and its metrics beside it. Both are replaced atomically."""

import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from capsserve.atomic import write_atomically
from capsserve.bundle.manifest import Manifest
from capsserve.errors import CapsserveError
from capsserve.schema import Schema, first_problem

from ..config.recipe import Recipe

CHECKPOINT_FILE, METRICS_FILE = "checkpoint.safetensors", "metrics.jsonl"
FORMAT_VERSION = 1


class Metrics(Schema):
    """One line of the metrics file. Losses are means since the line before; validation is of the averaged weights."""

    step: int
    seconds: float
    rate: float
    classification_loss: float
    reconstruction_loss: float
    validation_loss: float
    validation_error: float


class Record(Schema):
    """What a checkpoint holds beside tensors."""

    format_version: int = FORMAT_VERSION
    recipe: Recipe
    overrides: tuple[str, ...]
    data: str | None
    data_checksum: str | None
    base: Manifest | None  # The model that is being fine-tuned.
    error_before: float | None = None  # That model's, on this run's validation images.
    whole_pictures: bool = False  # Its pictures were found not to be writing, and are scaled whole.
    threads: int  # Their number changes how sums round, so a resumed run uses as many.
    step: int = 0
    seconds: float = 0.0
    history: tuple[Metrics, ...] = ()
    changes: tuple[str, ...] = ()  # What was changed in the recipe on resuming, and when.

    @property
    def done(self) -> bool:
        target = self.recipe.target_error
        reached = target is not None and any(line.validation_error <= target for line in self.history)
        return reached or self.step == self.recipe.steps

    @property
    def best(self) -> Metrics:
        return min(self.history, key=lambda line: (line.validation_error, line.validation_loss))


def write_checkpoint(path: Path, record: Record, tensors: Mapping[str, Tensor]) -> None:
    stored = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, save(stored, {"record": record.model_dump_json()}))


def write_metrics(path: Path, record: Record) -> None:
    lines = (json.dumps({"format_version": FORMAT_VERSION} | line.model_dump()) + "\n" for line in record.history)
    write_atomically(path, "".join(lines).encode())


def parse_checkpoint(content: bytes, path: Path) -> tuple[Record, dict[str, Tensor]]:
    try:
        tensors = load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        document = json.loads(header["__metadata__"]["record"])
        if document["format_version"] > FORMAT_VERSION:
            raise CapsserveError(
                f"checkpoint {path} has format version {document['format_version']}, newer than this release's "
                f"{FORMAT_VERSION}: upgrade capsserve"
            )
        return Record.model_validate(document), tensors
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise CapsserveError(f"checkpoint {path} is damaged ({cause}): restore it or train in a new folder") from error
