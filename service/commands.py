"""`capsserve serve`."""

from typing import Annotated

import typer

from capsserve.cli import flags


def serve(
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model", "-m", help="A shipped name, a folder, a tag or NAME=PATH; repeat for several. Default: digits."
        ),
    ] = None,
    host: Annotated[str | None, typer.Option(help="The address of both ports. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="The HTTP port; 0 picks a free one. Default: 3000.")] = None,
    grpc_port: Annotated[int | None, typer.Option(help="The gRPC port; 0 picks a free one. Default: 8001.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes, which share the threads. Default: 1.")] = None,
    backend: Annotated[str | None, typer.Option(help="auto, onnxruntime, tensorrt or torch.")] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")] = None,
    threads: flags.ThreadsFlag = None,
    precision: Annotated[str | None, typer.Option(help="auto, fp32 or int8.")] = None,
    model_repository: Annotated[
        str | None, typer.Option(metavar="DIR", help="Serve and watch the bundles in DIR/NAME/VERSION/.")
    ] = None,
    template: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="A template that requests may name; may be repeated.")
    ] = None,
) -> None:
    """Serve models over HTTP and gRPC.

    Each flag is also a variable, such as CAPSSERVE_PORT. The limits, the API key, TLS and CORS are variables only:
    see docs/operations.md.
    """
    from .process.stored_models import by_folder
    from .process.supervisor import supervise
    from .settings import export_settings, load_settings

    export_settings(
        model=model or None,
        model_repository=model_repository,
        template=template or None,
        host=host,
        port=port,
        grpc_port=grpc_port,
        workers=workers,
        backend=backend,
        device=device,
        threads=threads,
        precision=precision,
    )
    if (models := list(map(by_folder, named := load_settings().model))) != list(named):
        export_settings(model=models)
    supervise(load_settings())
