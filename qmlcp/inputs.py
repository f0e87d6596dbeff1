"""The states and subsystems that the command line and the service take as files and as text."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from qmlcp.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    from qmlcp.states.state import State

STATE_FILES = "a circuit in OpenQASM or QPY, or an .npy vector or density matrix in Qiskit's order"


def read_state(path: Path) -> "np.ndarray | QuantumCircuit":
    """The array in an .npy file, or the circuit in any other."""
    if path.suffix.lower() == ".npy":
        from qmlcp import files

        with files.naming(path):
            return files.read_array(path)
    from qmlcp.hardware.circuits import read_circuit

    return read_circuit(path)


def read_observable(text: str) -> "SparsePauliOp | str":
    """A Pauli label, or else the operator in the file of that name."""
    from qmlcp.records.operators import LABEL, read_operator

    if LABEL.fullmatch(text.lstrip("+-")):
        return text.upper()
    if not Path(text).exists():
        raise InputError(f"{text!r:.80} is not a Pauli label such as 'IXYZ', and not a file")
    return read_operator(text)


def read_target(path: Path, name: str | None = None) -> "State":
    """The state in a file, under the file's name or another."""
    from qmlcp import files
    from qmlcp.states.targets import as_target

    content = read_state(path)
    with files.naming(path):
        return as_target(content).named(name or path.name)


def parse_clbits(text: str | None) -> list[int] | list[str] | None:
    """The classical bits that a text names, by index or by register.

    >>> parse_clbits("2-1"), parse_clbits("left, right")
    ([2, 1], ['left', 'right'])
    """
    if text is not None and re.search(r"\b[^\W\d]", text):
        return text.replace(",", " ").split()
    return parse_qubits(text, "the classical bits")


def parse_qubits(text: str | None, what: str = "the qubits") -> list[int] | None:
    """The qubits that a text names, or None, which stands for all.

    >>> parse_qubits("0-2, 5"), parse_qubits("[7 3-1]")
    ([0, 1, 2, 5], [7, 3, 2, 1])
    """
    if text is None:
        return None
    qubits: list[int] = []
    for part in re.sub(r"\s*-\s*", "-", text).strip("[]() ").replace(",", " ").split() or [""]:
        if not (match := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part)):
            raise InputError(f"name {what} as in 0,2,5 or 0-4, got {text!r}")
        first, last = int(match[1]), int(match[2] or match[1])
        qubits += range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return qubits
