"""PP-OCRv6 small, from the `rapidocr` package, on one thread. It runs in an environment of its own, without capsserve.

It takes paths on standard input and prints a JSON line for each: the texts read, and the processor time taken.
With `--detect` it first looks for lines, and reads each; without, the whole picture is one line.
"""

import json
import sys
import time
from typing import Any

import cv2
import numpy as np
from rapidocr import RapidOCR

_CHARACTERS = set("0123456789.,-+/:$")


def main() -> None:
    detect = "--detect" in sys.argv
    cv2.setNumThreads(1)
    threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    # By default a small picture is enlarged to 736 pixels before the search, which only costs time here.
    settings = {"Global.log_level": "critical", "Global.text_score": 0.0, "Det.limit_side_len": 320}
    engine = RapidOCR(params=threads | settings)
    engine(np.full((48, 96, 3), 255, np.uint8), use_det=False)  # The recogniser is loaded on first use.
    decode = engine.text_rec.postprocess_op
    allowed = np.array([index == 0 or each in _CHARACTERS for index, each in enumerate(decode.character)], np.float32)

    def decode_numbers(chances: Any, *arguments: Any, **options: Any) -> Any:
        return decode(chances * allowed, *arguments, **options)

    engine.text_rec.postprocess_op = decode_numbers
    for line in sys.stdin:
        start = time.process_time()
        result = engine(line.rstrip("\n"), use_det=detect, use_cls=False, use_rec=True)
        texts = list(getattr(result, "txts", None) or [])
        print(json.dumps({"texts": texts, "seconds": time.process_time() - start}), flush=True)


if __name__ == "__main__":
    main()
