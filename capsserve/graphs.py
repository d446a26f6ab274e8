"""How a manifest describes the ONNX graphs in its bundle."""

from typing import Literal

from pydantic import PositiveInt

from .schema import Schema


class Graph(Schema):
    """An encoder maps `image` to `scores` and `poses`; a decoder maps `poses` and `mask` to `reconstruction`."""

    file: str
    role: Literal["encoder", "decoder"]
    min_batch: PositiveInt = 1  # Of a bundle's encoders, the one with the largest fitting value runs.
