"""Subsystems: sets of qubits, given by index."""

from collections.abc import Iterable
from numbers import Integral

from qmlcp.errors import InputError

Subsystem = Iterable[int] | None
"""Qubit indices; None is the whole system."""


def subsystem_qubits(subsystem: Subsystem, num_qubits: int) -> tuple[int, ...]:
    """The subsystem's qubits in the order given, checked against a system of ``num_qubits``."""
    if subsystem is None:
        return tuple(range(num_qubits))
    if isinstance(subsystem, str) or not isinstance(subsystem, Iterable):
        raise InputError(f"subsystem must be a list of qubits such as [0, 1], got {subsystem!r}")
    qubits: dict[int, None] = {}
    for qubit in subsystem:
        if isinstance(qubit, bool) or not isinstance(qubit, int | Integral):
            raise InputError(f"subsystem must hold whole qubit numbers, got {qubit!r}")
        if not 0 <= qubit < num_qubits:
            raise InputError(f"qubit {qubit} is out of range: the qubits are 0 to {num_qubits - 1}")
        if qubit in qubits:
            raise InputError(f"subsystem names qubit {qubit} twice; name each qubit once")
        qubits[int(qubit)] = None
    if not qubits:
        raise InputError("subsystem is empty; name at least one qubit, or pass None for all")
    return tuple(qubits)
