"""A stock export behind NVIDIA Triton, with dynamic batching on. It runs in an environment without capsserve.

python triton_peer.py GRAPH NAME HTTP_PORT GRPC_PORT
"""

import os
import sys
import sysconfig
from typing import Any

import numpy as np
import onnxruntime
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig


def main(graph: str, name: str, http_port: str, grpc_port: str) -> None:
    os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")  # Triton's Python back end needs libpython.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def infer(image: Any) -> dict[str, Any]:
        return {"scores": session.run(["scores"], {"image": image})[0]}

    config = TritonConfig(
        http_address="127.0.0.1",
        http_port=int(http_port),
        grpc_address="127.0.0.1",
        grpc_port=int(grpc_port),
        allow_metrics=False,
    )
    with Triton(config=config) as triton:
        triton.bind(
            model_name=name,
            infer_func=batch(infer),
            inputs=[Tensor(name="image", dtype=np.float32, shape=tuple(session.get_inputs()[0].shape[1:]))],
            outputs=[Tensor(name="scores", dtype=np.float32, shape=(-1,))],
            config=ModelConfig(max_batch_size=64),
        )
        triton.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
