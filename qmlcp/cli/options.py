"""The short form in which commands declare an option."""

from typing import Any

import typer


def option(metavar: str, text: str, *names: str, **limits: Any) -> Any:
    """``typer.Option`` with its placeholder and help text first."""
    return typer.Option(*names, metavar=metavar, help=text, **limits)
