"""`capsserve export` and `capsserve bench`."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from capsserve.cli import flags
from capsserve.cli.terminal import printable
from capsserve.errors import CapsserveError, needs_extra

if TYPE_CHECKING:
    from capsserve.images.decode import Picture

# Spelled out again, because importing the manifest's types would slow down every --help.
_Target = Literal["cpu", "cuda", "tensorrt", "rtx", "jetson"]
_Precision = Annotated[
    Literal["fp32", "fp16", "int8"] | None, typer.Option(help="Default: fp32 for the CPU, fp16 for a GPU.")
]


def export(
    model: flags.ModelArgument,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    target: Annotated[_Target, typer.Option(help="What will run it.")] = "cpu",
    precision: _Precision = None,
    layout: Annotated[Literal["bundle", "triton"], typer.Option(help="triton writes a model repository.")] = "bundle",
    calibration: Annotated[Path | None, typer.Option(help="A folder of pictures to calibrate int8 on.")] = None,
    max_batch: Annotated[int | None, typer.Option(min=1, max=8192, help="The most images in one GPU run.")] = None,
    workspace: Annotated[int | None, typer.Option(min=1, max=2**20, help="An engine's scratch memory in MiB.")] = None,
) -> None:
    """Write ONNX graphs, a TensorRT engine or an edge bundle, checked against PyTorch."""
    from capsserve.atomic import require_vacant
    from capsserve.bundle import open_bundle

    from .settings import ExportSettings

    precision = precision or ("fp32" if target == "cpu" else "fp16")
    settings = ExportSettings(target, precision, layout, calibration, max_batch, workspace)
    source = open_bundle(model)
    require_vacant(out)
    with needs_extra("train", "export"):
        from .bundles import export_bundle
    export_bundle(source, out, settings, _progress)
    print(printable(str(out)))


def bench(
    model: Annotated[
        list[str] | None, typer.Option("--model", "-m", help="Repeat for several. Default: all that ship.")
    ] = None,
    batch: Annotated[
        list[int] | None,
        typer.Option(min=1, max=8192, help="Repeat for several. Default: 1, 8 and 64, or 1024 on a GPU."),
    ] = None,
    backend: flags.BackendFlag = "auto",
    device: flags.DeviceFlag = "auto",
    precision: _Precision = None,
    threads: flags.ThreadsFlag = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long each row is timed.")] = 1.0,
    pictures: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="Time only whole pictures: this file or folder. May be repeated."),
    ] = None,
    as_json: flags.JsonFlag = False,
) -> None:
    """Time each back end beside PyTorch eager and a stock ONNX export, and then whole pictures."""
    from capsserve.bundle import open_bundle, shipped_names
    from capsserve.model import Model

    from .bench.pictures import composed_pictures, pictures_in, render_pictures, time_pictures
    from .bench.runner import Bench, render

    def show_pictures(name: str, kinds: "Mapping[str, Sequence[Picture]]") -> None:
        rows = time_pictures(Model(name, backend, device, threads), kinds, seconds)
        print("\n".join(json.dumps(asdict(row)) for row in rows) if as_json else f"\n{render_pictures(rows)}")

    if pictures:
        for name in model or ["digits"]:
            show_pictures(name, {printable(str(path)): pictures_in(path) for path in pictures})
        return
    bundles = {name: open_bundle(name) for name in model or shipped_names()}
    runner = Bench(backend, device, precision, threads, batch or [], seconds, _progress)
    rows = [row for bundle in bundles.values() for row in runner.measure(bundle)]
    print("\n".join(json.dumps(asdict(row)) for row in rows) if as_json else render(rows, runner.hardware))
    for name, bundle in bundles.items():
        if bundle.manifest.line_reader and not (as_json or runner.failures):
            show_pictures(name, composed_pictures())
    if runner.failures:
        raise CapsserveError("; ".join(runner.failures))


def _progress(line: str) -> None:
    print(printable(line), file=sys.stderr)
