"""How a manifest describes the ONNX graphs in its bundle."""

from typing import Literal

from pydantic import PositiveInt

from .schema import Schema

Precision = Literal["fp32", "fp16", "int8"]


class Graph(Schema):
    """An encoder maps `image` to `scores` and `poses`; a decoder maps `poses` and `mask` to `reconstruction`.

    Inputs and outputs are float32 whatever the precision, and every graph takes a batch of any size.
    """

    file: str
    role: Literal["encoder", "decoder"]
    device: Literal["cpu", "gpu"] = "cpu"  # What it was written for.
    precision: Precision = "fp32"
    min_batch: PositiveInt = 1  # Of a device's encoders, the one with the largest fitting value runs.
    chunk: PositiveInt = 32  # A larger batch is run in pieces of this size, which stay in the cache.
