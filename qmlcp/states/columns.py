"""The target of a record whose columns are a choice of its circuit's qubits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qmlcp.records import Record
from qmlcp.states.targets import Target, as_target


class ChosenQubits(Target):
    """The state of some of a target's qubits, of which ``qubits[k]`` becomes qubit k."""

    def __init__(self, whole: Target, qubits: Sequence[int]) -> None:
        self.num_qubits = len(qubits)
        self._whole, self._qubits = whole, qubits

    def has_reduced(self, width: int) -> bool:
        return self._whole.has_reduced(width)

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        chosen = [self._qubits[qubit] for qubit in qubits]
        state = self._whole.reduced(sorted(chosen))
        # The highest qubit is the first axis, of the rows and then of the columns.
        axes = np.argsort(np.argsort(np.negative(chosen)))[::-1]
        axes = np.concatenate([axes + side * len(axes) for side in range(state.ndim)])
        return state.reshape([2] * len(axes)).transpose(axes).reshape(state.shape)

    def _purity(self, qubits: tuple[int, ...]) -> float:
        return self._whole._purity(tuple(sorted(self._qubits[qubit] for qubit in qubits)))


def circuit_qubits(record: Record) -> list[int] | None:
    """The circuit's qubit in each column, if ``measure`` was given a choice of them."""
    qubits = record.provenance.get("circuit_qubits")
    if not isinstance(qubits, list) or not all(type(q) is int and q >= 0 for q in qubits):
        return None
    return qubits if len(set(qubits)) == len(qubits) == record.num_qubits else None


def target_for(state: Any, record: Record) -> Target:
    """``as_target`` in the order of the record's columns.

    After ``measure(qubits=...)``, a circuit or a state of the measured circuit's width is one of
    that circuit's qubits. Only a state of the record's own width is taken column by column.
    """
    if (qubits := circuit_qubits(record)) is not None:
        whole = as_target(state)
        fits = max(qubits) < whole.num_qubits == record.provenance.get("circuit_width")
        if fits and (whole.num_qubits > record.num_qubits or is_circuit(state)):
            return ChosenQubits(whole, qubits)
        state = whole
    return as_target(state, record.num_qubits)


def is_circuit(state: Any) -> bool:
    """Whether it is a QuantumCircuit, without importing Qiskit."""
    return hasattr(state, "qregs")
