"""The typed description of a network. It imports no torch, so a manifest can be read anywhere."""

from typing import Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from .schema import Schema


class Convolution(Schema):
    """One stem layer: a convolution, batch normalisation if asked for, and ReLU."""

    channels: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt = 1
    padding: NonNegativeInt = 0
    batch_norm: bool = False


class Primary(Schema):
    """The convolution whose output is cut into the first capsules."""

    types: PositiveInt
    dimensions: PositiveInt = 8
    kernel: PositiveInt
    stride: PositiveInt = 1


class Routing(Schema):
    algorithm: str = "dynamic"  # The name of a module in capsserve.nn.routing.
    iterations: PositiveInt = 3


class CapsuleArchitecture(Schema):
    """A convolutional stem, primary capsules, and class capsules reached by routing."""

    kind: Literal["vector-capsules"] = "vector-capsules"
    input_size: tuple[PositiveInt, PositiveInt, PositiveInt]  # Channels, height, width.
    classes: PositiveInt = 10
    stem: tuple[Convolution, ...]
    primary: Primary
    pose_dimensions: PositiveInt = 16
    routing: Routing = Routing()
    decoder: tuple[PositiveInt, ...] = ()  # Hidden widths; empty for a network that does not reconstruct.

    @property
    def primary_grid(self) -> tuple[int, int]:
        """Rows and columns of primary capsules."""
        _, rows, columns = self.input_size
        windows = [(layer.kernel - 2 * layer.padding, layer.stride) for layer in self.stem]
        for reach, stride in [*windows, (self.primary.kernel, self.primary.stride)]:
            rows, columns = (rows - reach) // stride + 1, (columns - reach) // stride + 1
            if min(rows, columns) < 1:
                return 0, 0
        return rows, columns

    @model_validator(mode="after")
    def _input_is_large_enough(self) -> Self:
        if 0 in self.primary_grid:
            _, height, width = self.input_size
            raise ValueError(f"a {height}x{width} input is too small for these kernels and strides")
        return self


Architecture = CapsuleArchitecture
