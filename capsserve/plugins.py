"""How the core reaches training, export and the service without importing them: through entry points."""

from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import needs_extra

if TYPE_CHECKING:
    from .bundle import Bundle


def command_names() -> list[str]:
    return sorted(entry_points(group="capsserve.commands").names)


def load_command(name: str) -> Callable[..., None]:
    command: Callable[..., None] = entry_points(group="capsserve.commands")[name].load()
    return command


def export_bundle(source: "Bundle", out: Path, with_int8: bool = False) -> "Bundle":
    """Write `source` to the vacant folder `out`, with checked ONNX graphs for the CPU."""
    with needs_extra("train", "export"):
        exporter: Callable[..., Bundle] = entry_points(group="capsserve.exporters")["onnx"].load()
    return exporter(source, out, with_int8=with_int8)
