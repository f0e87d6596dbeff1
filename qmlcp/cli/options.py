"""The short form in which commands declare an option, and the options that several share."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from qmlcp.errors import InputError

PAIR = "NAME=VALUE"


def option(
    metavar: str, text: str, *names: str, min: float | None = None, max: float | None = None
) -> object:
    """``typer.Option`` with its placeholder and help text first."""
    return typer.Option(*names, metavar=metavar, help=text, min=min, max=max)


def output_option(metavar: str, text: str) -> object:
    """The option ``--output``, or ``-o``."""
    return option(metavar, text, "--output", "-o")


RecipeName = Annotated[str, typer.Argument(help="A TOML file, or the name of a built-in recipe.")]
DataFolder = Annotated[Path, option("FOLDER", "Where simulated data sets are kept and shared.")]


def named_values(items: list[str] | None, flag: str) -> dict[str, Any]:
    """The values of a repeated NAME=VALUE option, each a number, other JSON, or else text."""
    pairs = {}
    for item in items or []:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not (name and equals) or name in pairs:
            raise InputError(f"{flag} takes {PAIR}, once for each name, got {item!r}")
        pairs[name] = _value(text)
    return pairs


def _value(text: str) -> object:
    for parse in (int, float, json.loads):
        with suppress(ValueError):
            return parse(text)
    return text


def limit_changes(items: list[str] | None, known: Collection[str]) -> dict[str, Any]:
    """The values of ``--limit``, in which 1e6 is a whole number."""
    changes = {}
    for name, value in named_values(items, "--limit").items():
        if (key := name.replace("-", "_")) not in known:
            raise InputError(f"there is no limit {name!r}; the limits are {', '.join(known)}")
        changes[key] = int(value) if isinstance(value, float) and value.is_integer() else value
    return changes
