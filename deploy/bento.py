"""What `bentoml build` packs and a Bento serves. The rest of the recipe is in pyproject.toml.

A Bento keeps the models and the back end that CAPSSERVE_MODEL and CAPSSERVE_BACKEND name while it is built.
"""

import tomllib
from pathlib import Path

from bentoml.images import Image
from bentoml.models import BentoModel

import capsserve

_ROOT = Path(__file__).parents[1]

# A Bento runs from a copy of the source tree, with nothing installed, and there service/ lies beside capsserve/.
capsserve.__path__.append(str(_ROOT))

from capsserve.model_store import name_in_tag  # noqa: E402
from capsserve.service.bento import CapsServe  # noqa: E402
from capsserve.service.settings import load_settings, split_name  # noqa: E402

_settings = load_settings()
_for_gpu = _settings.backend == "tensorrt"
_kept = {"CAPSSERVE_MODEL": ",".join(_settings.model)} if "model" in _settings.model_fields_set else {}

# The container installs its requirements, pinned by this file, before it has the rest of the source tree.
CapsServe.image = Image().build_include("constraints.txt")
CapsServe.models = [BentoModel(model) for _, model in map(split_name, _settings.model) if name_in_tag(model)]
CapsServe.labels = {"device": "gpu" if _for_gpu else "cpu"}
CapsServe.description = f"Reads handwritten numbers {'with TensorRT on an NVIDIA GPU' if _for_gpu else 'on a CPU'}."
if _for_gpu:
    _extras = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    CapsServe.image.python_packages(*_extras["tensorrt"])
    CapsServe.config["resources"] = {"gpu": 1}
    _kept |= {"CAPSSERVE_BACKEND": "tensorrt", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
CapsServe.envs = [{"name": name, "value": value} for name, value in _kept.items()]
