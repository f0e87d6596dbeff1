"""The ``qmlcp`` command."""

import atexit
import gc
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import qmlcp
from qmlcp.cli import commands, runs
from qmlcp.cli.terminal import say
from qmlcp.errors import InputError
from qmlcp.progress import task

app = typer.Typer(
    help="Certify quantum devices from randomized measurements.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"qmlcp {qmlcp.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    context.with_resource(task("Working"))


for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)


def main(args: Sequence[str] | None = None) -> None:
    """Run the command line. Refused input ends with one line and exit status 2."""
    if args is None:
        # A quarter of a short command's time would go on searching its imports for garbage. Those
        # that run for long go on collecting as usual until they exit.
        atexit.register(gc.freeze)
        if sys.argv[1:2] not in (["dataset"], ["train"], ["serve"]):
            gc.set_threshold(100_000)
    try:
        with runs.reservations:
            app(args, prog_name="qmlcp")
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename is not None
        message = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
        say(f"qmlcp: error: {' '.join(message.split())}", err=True)
        sys.exit(2)
