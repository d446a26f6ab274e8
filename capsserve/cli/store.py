"""`capsserve store`."""

from typing import Annotated

import typer

from . import flags


def store(
    model: flags.ModelArgument, name: Annotated[str, typer.Argument(metavar="NAME", help="Or NAME:VERSION.")]
) -> None:
    """Copy a model into BentoML's model store, and print its tag. From then on, NAME:latest names it too."""
    from capsserve.bundle import MANIFEST_FILE, open_bundle
    from capsserve.model_store import store_files

    bundle = open_bundle(model)
    print(store_files(bundle.folder, [*bundle.manifest.files, MANIFEST_FILE], name))
