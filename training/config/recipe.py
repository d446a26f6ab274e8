"""The typed settings of a training run."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from capsserve.bundle.architecture import Architecture, default_kind
from capsserve.evaluation.calibration import SINGLES_PER_PAIR
from capsserve.evaluation.smallnorb import Viewpoints
from capsserve.images.settings import Preparation
from capsserve.schema import Schema

from ..data.pictures.settings import PictureData
from ..data.synthetic.settings import WritingData

FORMAT_VERSION = 1


class ImageData(Schema):
    """Labelled images: IDX files, an npz file or a folder of class subfolders, whichever --data holds."""

    kind: Literal["images"] = "images"
    # What IDX files under --data are, and what is downloaded without it. "own" always needs --data.
    dataset: Literal["mnist", "fashion-mnist", "smallnorb", "own"] = "mnist"
    viewpoints: Viewpoints | None = None  # Of smallNORB: train on a third of these, and test on the rest as well.
    shift: NonNegativeInt = 2  # Pixels. Where the input is a crop of the image, it is the crop that moves.
    warp: bool = False
    jitter: bool = False  # Of brightness and contrast, for photographs.
    pairs: float = Field(default=0.0, ge=0, le=1)  # The share of images that hold two classes, added and clipped.
    validation: float = Field(default=0.05, gt=0, lt=1)  # The share of each class that is kept out of training.
    validation_instances: tuple[int, ...] = ()  # Of smallNORB: every picture of these toys takes that share's place.
    keep_classes: bool = False  # The starting model's digits stay, and generated ones are trained on beside the data.


class LabelledData(Schema):
    """A user's own numbers or forms: --data is a folder of them, or a table of files and their texts."""

    kind: Literal["labels"] = "labels"
    template: str | None = None  # Of the forms. Its fields are the table's columns.
    labels: str | None = None  # Beside a folder, a table for some of its pictures.
    validation: float = Field(default=0.15, gt=0, lt=1)  # The share of the pages that is kept out of training.
    generated: float = Field(default=0.5, ge=0, lt=1)  # The share of each batch.


class Loss(Schema):
    # margin: on each class's score. spread: on the lead of the right class. likelihood: cross-entropy.
    # counting: the margin, and cross-entropy over whole answers, so that the network learns how many digits there are.
    kind: Literal["margin", "spread", "likelihood", "counting"] = "margin"
    training_images: PositiveInt = 57_000  # They share the divergence of a router with random connections.
    reconstruction_weight: NonNegativeFloat = 0.0005  # On the squared error summed over pixels.


class Optimiser(Schema):
    """The rate rises linearly, then falls: to zero along a cosine or a line, or by 4% every `decay_steps`."""

    method: Literal["adamw", "muon"] = "adamw"  # Muon takes the wide convolutions, and leaves the rest to AdamW.
    rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    warmup_steps: NonNegativeInt = 500
    schedule: Literal["cosine", "linear", "exponential"] = "cosine"
    decay_steps: PositiveInt = 2000
    rate_shares: dict[str, NonNegativeFloat] = {}  # By the start of a parameter's name, such as "stem".
    averaging: float = Field(default=0.999, ge=0, lt=1)  # How much of the weights' moving average each step keeps.


class Recipe(Schema):
    format_version: int = FORMAT_VERSION
    name: str = Field(min_length=1)
    description: str = ""
    start_from: str | None = None  # A model to fine-tune; its architecture replaces the recipe's.
    grow: bool = False  # The recipe's architecture stays, and that model's weights fill the first channels of it.
    steps: PositiveInt
    batch: int = Field(default=128, ge=2)  # Over all processes. Batch normalisation needs two.
    seed: NonNegativeInt = 0
    validate_every: PositiveInt = 1000  # Steps.
    target_error: float | None = Field(default=None, ge=0, le=1)  # The run ends early at this validation error.
    checkpoint_seconds: NonNegativeFloat = 30.0
    cpu_bfloat16: bool = False  # Mixed precision on processors that have it too, as on a GPU.
    cpu_compile: bool = False  # Compile the step on a processor too. It needs a C++ compiler, and a minute or two.
    keep_statistics: bool = False  # Batch normalisation uses the starting model's statistics, not each batch's.
    singles_per_pair: PositiveFloat = SINGLES_PER_PAIR  # Weighs an invented second digit against a missed one.
    architecture: Architecture | None = None
    preparation: Preparation | None = None  # By default the starting model's, or what suits the data.
    line_reader: Literal["numbers"] | None = None  # For the manifest: what reads the model's rows in its place.
    data: Annotated[
        ImageData | PictureData | WritingData | LabelledData, Field(discriminator="kind"), default_kind("images")
    ] = ImageData()
    loss: Loss = Loss()
    optimiser: Optimiser = Optimiser()

    @model_validator(mode="after")
    def _has_a_network(self) -> Self:
        if self.architecture is None and self.start_from is None:
            raise ValueError("there is no network: add an [architecture] table, or start from a model with --from")
        if self.grow and (self.architecture is None or self.start_from is None):
            raise ValueError("grow needs both an [architecture] table and a model to start from")
        return self
