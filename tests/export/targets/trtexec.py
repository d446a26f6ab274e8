"""Stands in for trtexec, which needs a GPU, to test the script that calls it. Its "engine" is the ONNX file."""

import argparse
import json
import os
import shutil

import numpy as np
import onnxruntime

parser = argparse.ArgumentParser(allow_abbrev=False)
for name in ["onnx", "saveEngine", "minShapes", "optShapes", "maxShapes", "memPoolSize", "loadEngine", "shapes"]:
    parser.add_argument(f"--{name}")
for name in ["loadInputs", "exportOutput", "iterations", "warmUp", "duration"]:
    parser.add_argument(f"--{name}")
for name in ["noTF32", "skipInference", "stronglyTyped"]:
    parser.add_argument(f"--{name}", action="store_true")
options, fault = parser.parse_args(), os.environ["FAULT"]

if options.onnx:
    if fault == "build" or not options.stronglyTyped:
        raise SystemExit("[E] Engine could not be created from network")
    shutil.copyfile(options.onnx, options.saveEngine)
else:
    shape = [int(size) for size in options.shapes.removeprefix("image:").split("x")]
    images = np.fromfile(options.loadInputs.removeprefix("image:"), "<f4").reshape(shape)
    session = onnxruntime.InferenceSession(options.loadEngine, providers=["CPUExecutionProvider"])
    results = session.run(["poses", "scores"], {"image": images[::-1] if fault == "rows" else images})
    outputs = [
        {"name": name, "dimensions": "x".join(map(str, values.shape)), "values": values.ravel().tolist()}
        for name, values in zip(["poses", "scores"], results, strict=True)
    ]
    text = json.dumps(outputs)
    with open(options.exportOutput, "w") as file:  # noqa: PTH123
        file.write(text.replace('"values": [', '"values": [nan, ') if fault == "nan" else text)
