"""What other runtimes make of the stock export, with their own defaults and their own quantisers."""

import logging
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from capsserve.backends.batches import split
from capsserve.backends.devices import find_gpu
from capsserve.tensors import Floats, Outputs

Infer = Callable[[Floats], Outputs]

_CALIBRATION_BATCH = 16


def open_onnxruntime(graph: Path, device: str, threads: int, calibration: Floats | None) -> Infer:
    """With `calibration`, the convolutions are first quantised by `onnxruntime.quantization`."""
    import onnxruntime

    from capsserve.backends.onnx.cuda import cuda_session
    from capsserve.backends.onnx.sessions import open_session, run_encoder

    content = graph.read_bytes() if calibration is None else _quantised(graph, calibration)
    if device != "cpu":
        return partial(run_encoder, cuda_session(content, b"", find_gpu(device)))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors only.
    return partial(run_encoder, open_session(content, b"", options))


def open_openvino(graph: Path, bfloat16: bool, threads: int, calibration: Floats | None) -> Infer:
    """With `calibration`, the model is first quantised by NNCF."""
    # OpenVINO and NNCF report their use over the network, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    if bfloat16 and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise RuntimeError("this processor has no bfloat16")
    model = core.read_model(graph)
    if calibration is not None:
        import nncf

        nncf.disable_logging()
        batches = split(calibration, _CALIBRATION_BATCH)
        with redirect_stdout(sys.stderr):  # Its progress bar would spoil `--json`.
            model = nncf.quantize(model, nncf.Dataset(batches), subset_size=len(batches))
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def infer(batch: Floats) -> Outputs:
        results = request.infer({"image": batch})
        return {"scores": results["scores"], "poses": results["poses"]}

    return infer


def _quantised(graph: Path, calibration: Floats) -> bytes:
    from onnxruntime import quantization

    batches = iter(split(calibration, _CALIBRATION_BATCH))

    class Reader:
        def get_next(self) -> dict[str, Any] | None:
            return next(({"image": batch} for batch in batches), None)

    logging.disable(logging.WARNING)  # Its advice on preprocessing is for graphs that were not optimised.
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            graph,
            result := Path(folder, "int8.onnx"),
            Reader(),
            op_types_to_quantize=["Conv", "Relu"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return result.read_bytes()
