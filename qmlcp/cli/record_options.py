"""The options of every command that reads a record, and the call that reads it."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qmlcp.cli.options import option
from qmlcp.inputs import parse_clbits

if TYPE_CHECKING:
    from qmlcp.records import Record

Load = Callable[..., "Record"]
"""Reads a file with the options that the user gave, or with others given by keyword."""

RecordFile = Annotated[
    Path, typer.Argument(help="Measurements: an .npz, .npy, .mat, .json, .csv or .txt file.")
]

_OPTIONS = {
    "bit_order": Annotated[
        str | None,
        option("ORDER", "q0-left if qubit 0 is the leftmost bit, or q0-right as in Qiskit."),
    ],
    "num_qubits": Annotated[int | None, option("N", "The width, if the file does not tell.")],
    "settings_file": Annotated[Path | None, option("FILE", "The unitaries or Pauli bases.")],
    "cells": Annotated[str | None, option("KIND", "For CSV: integers or bits, if both fit.")],
    "header": Annotated[
        bool | None, option("", "For CSV: whether a first row of 0, 1, 2, ... is a header.")
    ],
    "index_column": Annotated[
        bool | None, option("", "For CSV: whether the first column only labels the rows.")
    ],
    "variable": Annotated[str | None, option("NAME", "For .mat: the variable with the shots.")],
    "clbits": Annotated[
        str | None,
        option("LIST", "The bits that hold the qubits, such as 1-2, or their registers."),
    ],
}


def reads_records(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of ``qmlcp.load`` in place of its parameter ``load: Load``."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        from qmlcp.records import load

        options = {name: arguments.pop(name) for name in _OPTIONS}
        options["clbits"] = parse_clbits(options["clbits"])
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
