"""A Triton model repository, whose one version folder is the bundle."""

import json
import re
import shutil
from pathlib import Path

from capsserve.backends.onnx.sessions import encoders
from capsserve.backends.tensorrt.builder import BuildSettings
from capsserve.bundle import Bundle

_LABELS_FILE = "labels.txt"
_CONFIG = """\
name: "{name}"
platform: "{platform}"
max_batch_size: {max_batch}
input [
  {{ name: "image" data_type: TYPE_FP32 dims: {input_size} }}
]
output [
  {{ name: "scores" data_type: TYPE_FP32 dims: {scores}{labels} }},
  {{ name: "poses" data_type: TYPE_FP32 dims: {poses} }}
]
instance_group [
  {{ {instance} }}
]
dynamic_batching {{ }}
{parameters}\
"""
# By default, every profile takes the memory of the largest.
_OWN_MEMORY = """\
parameters { key: "execution_context_allocation_strategy" value { string_value: "ON_PROFILE_CHANGE" } }
"""


def version_folder(name: str) -> Path:
    return Path(re.sub(r"[^A-Za-z0-9_-]", "_", name), "1")


def complete_repository(bundle: Bundle) -> None:
    """Add Triton's files. On a Jetson, `model.plan` is what the bundle's build_engine.py writes."""
    graph, architecture = encoders(bundle)[0], bundle.manifest.architecture
    parameters = ""
    instance = "kind: KIND_CPU" if graph.target == "cpu" else "kind: KIND_GPU"
    if graph.target == "tensorrt":
        shutil.copyfile(next(bundle.folder.glob("*.engine")), bundle.folder / "model.plan")
        # For each batch, Triton takes the listed profile that is tuned nearest to it.
        profiles = [str(index) for index, _ in enumerate(BuildSettings(graph.gpu_chunk).batch_sizes)]
        instance += f" profile: {json.dumps(profiles)}"
        parameters = _OWN_MEMORY
    elif graph.target != "jetson":
        shutil.copyfile(bundle.folder / graph.file, bundle.folder / "model.onnx")
    config = _CONFIG.format(
        name=bundle.folder.parent.name,
        platform="tensorrt_plan" if graph.target in ("tensorrt", "jetson") else "onnxruntime_onnx",
        max_batch=graph.gpu_chunk,
        input_size=list(architecture.input_size),
        **{name: list(shape) for name, shape in bundle.manifest.output_shapes.items()},
        labels=f' label_filename: "{_LABELS_FILE}"' if bundle.manifest.reads_symbols else "",
        instance=instance,
        parameters=parameters,
    )
    (bundle.folder.parent / "config.pbtxt").write_text(config)
    labels = "".join(" ".join(label.split()) + "\n" for label in bundle.manifest.labels)
    (bundle.folder.parent / _LABELS_FILE).write_text(labels, encoding="utf-8")
