"""The baseline for speed: what `torch.onnx.export` writes with its defaults."""

from pathlib import Path

import onnx
import torch

from capsserve.bundle import Bundle
from capsserve.nn.weights import load_network

from ..tracing import EXAMPLE_BATCH, quietly


def export_stock(bundle: Bundle, path: Path, half: bool) -> None:
    """Write the stock export. With `half`, ONNX Runtime's own converter then makes all of it float16."""
    with quietly():
        torch.onnx.export(
            load_network(bundle),
            (torch.zeros(EXAMPLE_BATCH, *bundle.manifest.input_size),),
            path,
            input_names=["image"],
            output_names=["scores", "poses"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            external_data=False,
            verbose=False,
        )
        if half:
            from onnxruntime.transformers.float16 import convert_float_to_float16

            onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path)
