"""How a manifest describes the ONNX graphs in its bundle."""

from typing import Literal

from pydantic import PositiveInt

from capsserve.schema import Schema

Precision = Literal["fp32", "fp16", "int8"]
Target = Literal["cpu", "cuda", "tensorrt", "rtx", "jetson"]
Role = Literal["encoder", "decoder", "draws"]

# The width of ONNX Runtime's matrix kernels. With the batch as the last axis, a narrower product takes no less time.
PAD_MULTIPLE = 16


class Graph(Schema):
    """An encoder maps `image` to `scores` and `poses`; a decoder maps `poses` and `mask` to `reconstruction`;
    a draws graph maps `image` to `draws`, the scores under each stored draw of an uncertain network.

    Inputs and outputs are float32 whatever the precision. Every graph takes a batch of any size on any device;
    the other fields say how it runs fastest.
    """

    file: str
    role: Role
    target: Target = "cpu"
    precision: Precision = "fp32"
    min_batch: PositiveInt = 1  # Of a bundle's encoders, the one with the largest fitting value runs on a CPU.
    chunk: PositiveInt = 16  # The most images in one run on a CPU; a larger batch is run in pieces.
    gpu_chunk: PositiveInt = 256  # The same on a GPU.
    pad: bool = False  # Whether a CPU fills each piece up to a multiple of PAD_MULTIPLE with blank images.
    any_size: bool = False  # Whether it also takes a line reader's narrower windows, or the finder's smaller tiles.
