"""What an export is asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from capsserve.bundle.graphs import Precision, Target
from capsserve.errors import UsageError

Layout = Literal["bundle", "triton"]


@dataclass(frozen=True)
class ExportSettings:
    target: Target = "cpu"
    precision: Precision = "fp32"
    layout: Layout = "bundle"
    calibration: Path | None = None  # A folder of pictures, in place of the sample that ships.
    max_batch: int | None = None  # The most images in one run on a GPU.
    workspace_mib: int | None = None  # The scratch memory that an engine may use.
    alone: bool = False  # Leaves out the networks that a GPU's bundle reads pictures with.

    def __post_init__(self) -> None:
        if self.calibration is not None and self.precision != "int8":
            raise UsageError("--calibration is only for int8: add --precision int8")
        if self.max_batch is not None and self.target == "cpu":
            raise UsageError("--max-batch is only for GPU targets: a CPU bundle takes a batch of any size")
        if self.workspace_mib is not None and not self.builds_engine:
            raise UsageError("--workspace is only for the targets that build an engine: tensorrt and rtx")
        if (self.layout, self.target) == ("triton", "rtx"):
            raise UsageError("Triton cannot run a TensorRT-RTX engine: use --target tensorrt or cuda")

    @property
    def builds_engine(self) -> bool:
        return self.target in ("tensorrt", "rtx")
