"""Read handwritten digits, also where two overlap, with capsule networks."""

import importlib
from typing import TYPE_CHECKING

from . import telemetry
from .errors import CapsserveError

if TYPE_CHECKING:
    from .images.notices import Notice
    from .prediction import Cell, Prediction, Table
    from .recognizer import Recognizer, load

__all__ = ["CapsserveError", "Cell", "Notice", "Prediction", "Recognizer", "Table", "load"]
__version__ = "0.2.0"

# Imported on first use, so that `capsserve --help` does not wait for NumPy.
_LAZY_MODULES = {
    "Cell": ".prediction",
    "Notice": ".images.notices",
    "Prediction": ".prediction",
    "Recognizer": ".recognizer",
    "Table": ".prediction",
    "load": ".recognizer",
}

telemetry.disable()


def __getattr__(name: str) -> object:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_MODULES[name], __name__), name)
