"""The options of every command that reads a record, and the call that reads it."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from qmlcp.records import Record

Load = Callable[[Path], "Record"]
"""Reads a file with the options that the user gave."""

RecordFile = Annotated[
    Path, typer.Argument(help="Measurements: an .npz, .npy, .mat, .json, .csv or .txt file.")
]

BitOrder = Annotated[
    str | None,
    typer.Option(
        metavar="ORDER",
        help="For CSV: q0-left if qubit 0 is the leftmost, most significant bit, "
        "q0-right if it is the rightmost, as in Qiskit.",
    ),
]
NumQubits = Annotated[
    int | None, typer.Option(metavar="N", help="The number of qubits, if the file does not tell.")
]
Cells = Annotated[
    str | None,
    typer.Option(metavar="KIND", help="For CSV: integers or bits, if the cells could be either."),
]
Header = Annotated[
    bool | None,
    typer.Option(help="For CSV: whether a first row of 0, 1, 2, ... only numbers the columns."),
]
IndexColumn = Annotated[
    bool | None,
    typer.Option(help="For CSV: whether the first column only labels the rows."),
]
Variable = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="For .mat: the variable with the shots, if there are many."),
]
SettingsFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A separate file with the unitaries or Pauli bases."),
]

_OPTIONS = {
    "bit_order": BitOrder,
    "num_qubits": NumQubits,
    "settings_file": SettingsFile,
    "cells": Cells,
    "header": Header,
    "index_column": IndexColumn,
    "variable": Variable,
}


def reads_records(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of ``qmlcp.load`` in place of its parameter ``load: Load``."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        from qmlcp.records import load

        options = {name: arguments.pop(name) for name in _OPTIONS}
        command(load=functools.partial(load, **options), **arguments)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for name, parameter in own.items() if name != "load"]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=alias)
        for name, alias in _OPTIONS.items()
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
