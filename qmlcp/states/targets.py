"""Targets: what a user gives as a state, checked, and put in the order of a record's columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError
from qmlcp.records import Record, arrays
from qmlcp.states.circuits import CircuitState
from qmlcp.states.dense import MixedState, VectorState
from qmlcp.states.limits import MAX_MATRIX_QUBITS, MAX_VECTOR_QUBITS
from qmlcp.states.paulis import pauli_tensor
from qmlcp.states.state import State
from qmlcp.states.views import ChosenQubits

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import DensityMatrix, StabilizerState, Statevector

StateLike: TypeAlias = (
    "State | QuantumCircuit | Statevector | DensityMatrix | StabilizerState | ArrayLike"
)


@runtime_checkable
class Quenched(Protocol):
    """A model with a state at every time, as a ``Fit`` is."""

    def state_for(self, record: Record) -> State:
        """Its state at the time of the record."""


TheoryLike: TypeAlias = "StateLike | Quenched"

# Admits states stored in single precision.
_TOLERANCE = 1e-5

PURE = 1 - _TOLERANCE
"""A target above this purity counts as pure."""


def as_target(state: StateLike, num_qubits: int | None = None) -> State:
    """Check a Statevector, DensityMatrix, StabilizerState, circuit, array or simulated state.

    Arrays are in Qiskit's order, with qubit q as bit q of the index. A circuit starts from
    |0...0>, and its final measurements are ignored; a transpiled one is read through its layout,
    as ``measure`` reads it. ``num_qubits`` is the width to insist on.

    >>> as_target(np.array([1, 0, 0, 1]) / 2**0.5).purities("prefixes").round(6).tolist()
    [0.5, 1.0]
    """
    if isinstance(state, Quenched):
        raise InputError("a fit has a state for each time; choose one, as in fit.states([time])[0]")
    if not isinstance(state, State | np.ndarray | list | tuple):
        from qmlcp.states.from_qiskit import from_qiskit

        state = from_qiskit(state)
    target = state if isinstance(state, State) else _checked_array(state)
    if num_qubits not in (None, target.num_qubits):
        raise InputError(
            f"the target state has {target.num_qubits} qubits, but the record has {num_qubits}; "
            "give the state of the measured qubits"
        )
    return target


def target_for(state: StateLike, record: Record) -> State:
    """``as_target`` in the order of the record's columns.

    After ``measure(qubits=...)``, a circuit or a state of the measured circuit's width is one of
    that circuit's qubits. Only a state of the record's own width is taken column by column. A
    circuit that leaves most of a device's register idle serves a record of the qubits in use.
    """
    whole = as_target(state)
    if (qubits := circuit_qubits(record)) is not None:
        fits = max(qubits) < whole.num_qubits == record.provenance.get("circuit_width")
        if fits and (whole.num_qubits > record.num_qubits or isinstance(whole, CircuitState)):
            return ChosenQubits(whole, qubits)
    elif isinstance(whole, CircuitState) and whole.num_qubits > 2 * record.num_qubits:
        busy = {wire for step in whole.steps for wire in step.qubits}
        used = [qubit for qubit in range(whole.num_qubits) if whole.wires[qubit] in busy]
        if len(used) == record.num_qubits:
            return ChosenQubits(whole, used)
    return as_target(whole, record.num_qubits)


def theory_for(theory: TheoryLike, record: Record) -> State:
    """``target_for``, which also takes a fit. That may lower an error, but is never judged by."""
    return target_for(theory.state_for(record) if isinstance(theory, Quenched) else theory, record)


def circuit_qubits(record: Record) -> list[int] | None:
    """The circuit's qubit in each column, if ``measure`` was given a choice of them."""
    qubits = record.provenance.get("circuit_qubits")
    if not isinstance(qubits, list) or not all(type(q) is int and q >= 0 for q in qubits):
        return None
    return qubits if len(set(qubits)) == len(qubits) == record.num_qubits else None


def _checked_array(values: ArrayLike) -> State:
    state = arrays.numeric_array(values, "the target state")
    if state.ndim == 2 and state.shape[1] == 1:
        state = state[:, 0]
    size = len(state) if state.ndim else 0
    if state.shape not in ((size,), (size, size)) or size < 2 or size & (size - 1):
        raise InputError(
            f"the target state must be a vector (2^N,) or a matrix (2^N, 2^N), got {state.shape}"
        )
    limit = MAX_VECTOR_QUBITS if state.ndim == 1 else MAX_MATRIX_QUBITS
    if size > 1 << limit:
        raise InputError(f"a target state of shape {state.shape} is over the {limit}-qubit limit")
    state = np.ascontiguousarray(state, complex)
    total = (np.vdot(state, state) if state.ndim == 1 else np.trace(state)).real
    if not np.isfinite(state).all() or abs(total - 1) > _TOLERANCE:
        raise InputError(f"the target state's probabilities sum to {total:.6g}; normalise it")
    if state.ndim == 1:
        return VectorState(state / np.sqrt(total))
    if abs(state - state.conj().T).max() > _TOLERANCE or not _is_positive(state):
        raise InputError("the target is no density matrix: it must be Hermitian and positive")
    if np.vdot(state, state).real > total**2 - 1e-12:
        column = state[:, state.diagonal().real.argmax()]
        return VectorState(column / np.linalg.norm(column))
    return MixedState(pauli_tensor(state / total))


def _is_positive(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix + 10 * _TOLERANCE * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True
