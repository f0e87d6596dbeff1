"""The layout of the Innsbruck ion-trap experiments: a table of integers, qubit 0 highest."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.formats.found import refuse_state_codes
from qmlcp.records.formats.options import LoadOptions, named
from qmlcp.records.outcomes import LEFT, in_qubit_order, words_from_integers
from qmlcp.records.record import Record

PREFIX = "qstates"


def read_outcomes(variables: Mapping[str, object], options: LoadOptions) -> Record:
    """Read a (settings, shots) table of integers: ``qstates*``, or the variable the user names."""
    name = _outcome_variable(variables, options.variable)
    if name.startswith(PREFIX):
        options.expect_order(LEFT)
        options = replace(options, bit_order=LEFT)
    if options.settings is not None and options.clbits is None:
        options = replace(options, num_qubits=options.settings.shape[1])
    width = options.require_layout(options.width)
    table = arrays.numeric_array(variables[name], name)
    if table.ndim != 2 or not table.size or table.dtype.kind == "c":
        raise InputError(
            f"{name} must be a (settings, shots) table of integers, got {table.dtype} {table.shape}"
        )
    if table.dtype.kind == "f":
        exact = (table == np.floor(table)) & (abs(table) < 2.0 ** (np.finfo(table.dtype).nmant + 1))
        if not exact.all():
            raise InputError(
                f"{name} holds {table[~exact][0]}, which is not an exact whole number; "
                "store outcomes as uint64"
            )
    if options.cells is None:
        refuse_state_codes(table, table.shape[1], width)
    arrays.check_shots(table.size, width, options.max_bytes)
    words = in_qubit_order(words_from_integers(table.ravel(), width), width, options.bit_order)
    return Record.from_words(words, np.full(len(table), table.shape[1]), width)


def _outcome_variable(variables: Mapping[str, object], chosen: str | None) -> str:
    if chosen is not None and chosen in variables:
        return chosen
    candidates = [name for name in variables if name.startswith(PREFIX)]
    if chosen is None and len(candidates) == 1:
        return candidates[0]
    problem = "several variables hold shots" if chosen is None else f"there is no {chosen!r:.40}"
    raise InputError(f"{problem}; set {named('variable')} to one of {', '.join(candidates):.200}")
