"""How a manifest describes the ONNX graphs in its bundle."""

from typing import Literal

from pydantic import PositiveInt

from .schema import Schema

Precision = Literal["fp32", "fp16", "int8"]
Target = Literal["cpu", "cuda", "tensorrt", "rtx", "jetson"]


class Graph(Schema):
    """An encoder maps `image` to `scores` and `poses`; a decoder maps `poses` and `mask` to `reconstruction`.

    Inputs and outputs are float32 whatever the precision. Every graph takes a batch of any size on any device;
    the other fields say how it runs fastest.
    """

    file: str
    role: Literal["encoder", "decoder"]
    target: Target = "cpu"
    precision: Precision = "fp32"
    min_batch: PositiveInt = 1  # Of a bundle's encoders, the one with the largest fitting value runs.
    chunk: PositiveInt = 16  # The most images in one run on its target; a larger batch is run in pieces.
    pad: bool = False  # Whether to fill a smaller batch up to `chunk` with blank images.
