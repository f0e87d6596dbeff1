"""The layout of the Innsbruck ion-trap experiments: a table of integers, qubit 0 highest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.formats.options import LEFT, Options, in_qubit_order, named, require_layout
from qmlcp.records.outcomes import words_from_integers
from qmlcp.records.record import Record
from qmlcp.records.settings import Settings

PREFIX = "qstates"


def read_outcomes(
    variables: Mapping[str, Any], settings: Settings | None, options: Options
) -> Record:
    """Read a (settings, shots) table of integers: ``qstates*``, or the variable the user names."""
    name = _outcome_variable(variables, options.variable)
    bit_order = options.bit_order
    if name.startswith(PREFIX):
        options.expect_order(LEFT)
        bit_order = LEFT
    width = require_layout(bit_order, options.width if settings is None else settings.shape[1])
    table = arrays.numeric_array(variables[name], name)
    if table.ndim != 2 or not table.size or table.dtype.kind == "c":
        raise InputError(
            f"{name} must be a (settings, shots) table of integers, got {table.dtype} {table.shape}"
        )
    if table.dtype.kind == "f":
        exact = (table == np.floor(table)) & (abs(table) < 2.0 ** (np.finfo(table.dtype).nmant + 1))
        if not exact.all():
            raise InputError(
                f"{name} holds {table[~exact][0]:g}, which is not an exact whole number; "
                "store outcomes as uint64"
            )
    words = in_qubit_order(words_from_integers(table.ravel(), width), width, bit_order)
    return Record.from_words(words, np.full(len(table), table.shape[1]), width, settings)


def _outcome_variable(variables: Mapping[str, Any], chosen: str | None) -> str:
    if chosen is not None and chosen in variables:
        return chosen
    candidates = [name for name in variables if name.startswith(PREFIX)]
    if chosen is None and len(candidates) == 1:
        return candidates[0]
    problem = "several variables hold shots" if chosen is None else f"there is no {chosen!r:.40}"
    raise InputError(f"{problem}; set {named('variable')} to one of {', '.join(candidates):.200}")
