"""`capsserve train` and `capsserve experiment`."""

from pathlib import Path
from typing import Annotated

import typer

from capsserve.cli import flags


def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A shipped recipe's name or a TOML file.")],
    out: Annotated[Path, typer.Option("--out", help="A new folder for the run. It ends as a model bundle.")],
    data: Annotated[Path | None, typer.Option("--data", help="IDX files, an npz file or class subfolders.")] = None,
    start_from: Annotated[str | None, typer.Option("--from", help="Fine-tune this model.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", help="KEY=VALUE, such as steps=500.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in --out.")] = False,
    device: flags.DeviceFlag = "auto",
    threads: flags.ThreadsFlag = None,
) -> None:
    """Train or fine-tune a model."""
    from capsserve.errors import needs_extra

    with needs_extra("train", "training"):
        from . import run

    settings = [*(overrides or []), *([f"start_from={start_from}"] if start_from else [])]
    bundle = run.train(recipe, out, data, settings, resume, device, threads)
    for result in bundle.manifest.accuracy:
        print(f"{result.dataset}: {result.error:.2%} error on {result.images:,} images")


def experiment() -> None:
    raise NotImplementedError
