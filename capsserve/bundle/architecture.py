"""The typed description of a network. It imports no torch, so a manifest can be read anywhere."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from capsserve.images.settings import CELL, COLUMN_WIDTH, GEOMETRY_SIZE, WINDOW, WINDOW_MARGIN
from capsserve.reading.alphabet import ALPHABET
from capsserve.schema import Schema

POSE_SIDE = 4  # Of a matrix capsule's pose.


class Convolution(Schema):
    """One stem layer: a convolution, batch normalisation if asked for, and ReLU."""

    channels: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt = 1
    padding: NonNegativeInt = 0
    batch_norm: bool = False
    standardise: bool = False  # Each image is first brought to mean 0 and variance 1, over all its channels.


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
    def draws(self) -> int:
        return 0

    @property
    def primary_grid(self) -> tuple[int, int]:
        """Rows and columns of primary capsules."""
        windows = [(layer.kernel - 2 * layer.padding, layer.stride) for layer in self.stem]
        return _grid(self.input_size, [*windows, (self.primary.kernel, self.primary.stride)])

    @model_validator(mode="after")
    def _input_is_large_enough(self) -> Self:
        _require_cells(self.primary_grid, self.input_size)
        return self


class CapsuleLayer(Schema):
    """A layer of matrix capsules: how many types it has at each position, and the unpadded window that they see."""

    types: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt = 1


class MatrixArchitecture(Schema):
    """A convolutional stem, then capsules with 4x4 poses: primary, convolutional and class capsules."""

    kind: Literal["matrix-capsules"] = "matrix-capsules"
    input_size: tuple[PositiveInt, PositiveInt, PositiveInt]
    classes: PositiveInt = 10
    stem: tuple[Convolution, ...]
    primary: CapsuleLayer
    capsules: tuple[CapsuleLayer, ...] = ()  # The convolutional layers, each reached by routing.
    routing: Routing = Routing(algorithm="em")
    decoder: tuple[PositiveInt, ...] = ()
    variational: bool = False  # Whether the decoder is trained on sampled poses, as a Capsule-VAE.
    draws: NonNegativeInt = 0  # How many draws of a random router's connections are stored, to measure uncertainty.

    @property
    def pose_dimensions(self) -> int:
        return POSE_SIDE**2

    @property
    def primary_grid(self) -> tuple[int, int]:
        return self._grid_after([self.primary])

    def _grid_after(self, layers: list[CapsuleLayer]) -> tuple[int, int]:
        windows = [(layer.kernel - 2 * layer.padding, layer.stride) for layer in self.stem]
        return _grid(self.input_size, [*windows, *((layer.kernel, layer.stride) for layer in layers)])

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        _require_cells(self._grid_after([self.primary, *self.capsules]), self.input_size)
        if self.variational and not self.decoder:
            raise ValueError("variational needs a decoder: give its hidden widths, or set variational = false")
        if self.draws == 1:
            raise ValueError("one draw has no spread: set draws to 0, or to 2 or more")
        return self


class PooledConvolution(Convolution):
    pool: PositiveInt = 1  # The side of the max-pooling window that follows.


class CnnArchitecture(Schema):
    """The baseline that capsules are compared with: convolutions, dense layers and a sigmoid for each class."""

    kind: Literal["cnn"] = "cnn"
    input_size: tuple[PositiveInt, PositiveInt, PositiveInt]
    classes: PositiveInt = 10
    stem: tuple[PooledConvolution, ...]
    dense: tuple[PositiveInt, ...] = ()  # Hidden widths.
    dropout: float = Field(0.0, ge=0, lt=1)  # Before the last layer.

    @property
    def pose_dimensions(self) -> int:
        """It has no poses, so each class's score stands in for one."""
        return 1

    @property
    def decoder(self) -> tuple[int, ...]:
        return ()

    @property
    def draws(self) -> int:
        return 0

    @property
    def feature_grid(self) -> tuple[int, int]:
        windows = [[(layer.kernel - 2 * layer.padding, layer.stride), (layer.pool, layer.pool)] for layer in self.stem]
        return _grid(self.input_size, [window for pair in windows for window in pair])

    @model_validator(mode="after")
    def _input_is_large_enough(self) -> Self:
        _require_cells(self.feature_grid, self.input_size)
        return self


class LineArchitecture(Schema):
    """A convolutional stem that folds a line of writing into columns, and class capsules at each column.

    There is one capsule for each class and a last one for "no new character here", the blank of CTC.
    """

    kind: Literal["line-capsules"] = "line-capsules"
    input_size: tuple[Literal[1], Literal[32], PositiveInt] = (1, 32, WINDOW)
    classes: PositiveInt = len(ALPHABET)
    stem: tuple[PositiveInt, PositiveInt, PositiveInt] = (32, 64, 96)  # Channels at 1/2, 1/4 and 1/8 of the height.
    features: PositiveInt = 160  # Channels of a column.
    dilations: tuple[PositiveInt, ...] = (1, 2, 4, 8)  # Of the layers that look along the line.
    primary_types: PositiveInt = 8
    primary_dimensions: PositiveInt = 16
    pose_dimensions: PositiveInt = 8
    iterations: NonNegativeInt = 3  # Of dynamic routing. With 0, a plain linear head takes the capsules' place.
    tells_overlap: bool = False  # Whether `poses` ends with the log-odds that two digits are on top of each other.

    @property
    def decoder(self) -> tuple[int, ...]:
        return ()

    @property
    def draws(self) -> int:
        return 0

    @model_validator(mode="after")
    def _width_holds_whole_columns(self) -> Self:
        if self.input_size[2] % COLUMN_WIDTH or self.input_size[2] < 4 * WINDOW_MARGIN:
            raise ValueError(f"the width must be a multiple of {COLUMN_WIDTH}, and at least {4 * WINDOW_MARGIN}")
        return self


class FinderArchitecture(Schema):
    """A U-Net that marks the ink of the writing in a tile of a picture, and the lines that it forms."""

    kind: Literal["finder"] = "finder"
    input_size: tuple[Literal[2], Literal[128], Literal[128]] = (2, 128, 128)
    classes: Literal[1] = 1
    channels: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (16, 32, 48, 64)  # At 1/2 to 1/16.
    depth: NonNegativeInt = 0  # Further layers at 1/8, on the way down and again on the way up.
    dilations: tuple[PositiveInt, ...] = (1, 2)  # Of the layers at 1/16.
    maps: Literal[5, 9] = 5  # How many of the line maps it puts out. Reading pages takes them all.

    @property
    def pose_dimensions(self) -> int:
        return self.maps

    @property
    def decoder(self) -> tuple[int, ...]:
        return ()

    @property
    def draws(self) -> int:
        return 0


def output_shapes(architecture: "Architecture") -> dict[str, tuple[int, ...]]:
    """The shapes of `scores` and `poses` for one image."""
    _, height, width = architecture.input_size
    classes, dimensions = architecture.classes, architecture.pose_dimensions
    if isinstance(architecture, LineArchitecture):
        columns = width // COLUMN_WIDTH
        return {
            "scores": (columns, classes + 1),
            "poses": (columns, GEOMETRY_SIZE + dimensions + architecture.tells_overlap),
        }
    if isinstance(architecture, FinderArchitecture):
        return {"scores": (height, width), "poses": (dimensions, height // CELL, width // CELL)}
    return {"scores": (classes,), "poses": (classes, dimensions)}


def _grid(input_size: tuple[int, int, int], windows: list[tuple[int, int]]) -> tuple[int, int]:
    """Rows and columns left after windows of this reach and stride; zeros if one of them does not fit."""
    _, rows, columns = input_size
    for reach, stride in windows:
        rows, columns = (rows - reach) // stride + 1, (columns - reach) // stride + 1
        if min(rows, columns) < 1:
            return 0, 0
    return rows, columns


def _require_cells(grid: tuple[int, int], input_size: tuple[int, int, int]) -> None:
    if 0 in grid:
        raise ValueError(f"a {input_size[1]}x{input_size[2]} input is too small for these kernels and strides")


def default_kind(kind: str) -> BeforeValidator:
    """Lets a table leave out the `kind` that tells the members of a union apart."""
    return BeforeValidator(lambda table: {"kind": kind} | table if isinstance(table, dict) else table)


Architecture = Annotated[
    CapsuleArchitecture | MatrixArchitecture | CnnArchitecture | LineArchitecture | FinderArchitecture,
    Field(discriminator="kind"),
    default_kind("vector-capsules"),
]
