"""A stock export behind plain BentoML, with its adaptive batching on."""

import os
from typing import Any

import bentoml
import numpy as np
import onnxruntime


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Peer:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        self._session = onnxruntime.InferenceSession(os.environ["PEER_GRAPH"], options, ["CPUExecutionProvider"])

    @bentoml.api(batchable=True, max_batch_size=64)  # type: ignore[untyped-decorator]
    def predict(self, image: np.ndarray) -> np.ndarray:
        scores: np.ndarray[Any, Any] = self._session.run(["scores"], {"image": image.astype(np.float32)})[0]
        return scores
