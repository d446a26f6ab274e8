"""The `capsserve` program: find the command, run it, and turn failures into one line and an exit code."""

import os
import sys
from typing import Annotated

import typer

from capsserve import __version__, plugins
from capsserve.errors import CapsserveError, UsageError
from capsserve.images.notices import hide_pillows_size_warning

from .flags import EXIT_FAILED, EXIT_USAGE
from .terminal import printable


def build_app(wanted: str | None = None) -> typer.Typer:
    """Load only the wanted command. Without one, or with an unknown one, load all, for help and suggestions."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_options)
    names = plugins.command_names()
    for name in [wanted] if wanted in names else names:
        app.command(name)(plugins.load_command(name))
    return app


def main() -> int:
    arguments = sys.argv[1:] or ["--help"]
    hide_pillows_size_warning()
    try:
        code = build_app(arguments[0])(arguments, prog_name="capsserve", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        command = f"capsserve {arguments[0]}" if arguments[0] in plugins.command_names() else "capsserve"
        return _fail(f"{message} (see {command} --help)", EXIT_USAGE)
    except CapsserveError as error:
        return _fail(str(error), EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILED)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), EXIT_FAILED)
    return code or 0


def _show_version(given: bool) -> None:
    if given:
        print(f"capsserve {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Read handwritten digits, also where two overlap, with capsule networks."""


def _fail(message: str, code: int) -> int:
    print(f"error: {printable(message)}", file=sys.stderr)
    return code
