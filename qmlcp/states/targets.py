"""Targets: the exact states that a record is compared with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import arrays
from qmlcp.records.subsystems import Subsystems, qubits_of, subsystem_masks
from qmlcp.states import kernels, paulis
from qmlcp.states.readout import rotations

if TYPE_CHECKING:
    StateLike = Any

MAX_VECTOR_QUBITS = 24
MAX_MATRIX_QUBITS = 12
MAX_WIDE_PART_QUBITS = 8

MAX_ROTATED_QUBITS = 20
"""The widest vector that is rotated into every setting. Each qubit doubles the time and memory."""

# Admits states stored in single precision.
_TOLERANCE = 1e-5

PURE = 1 - _TOLERANCE
"""A target above this purity counts as pure."""


class Target:
    """An exact state, checked. Make one with ``as_target``.

    Attributes:
        num_qubits: N.
    """

    num_qubits: int

    def purities(self, subsystems: Subsystems) -> np.ndarray:
        """The exact Tr(rho_A^2) of "prefixes", "all" or a list of subsystems."""
        return self.mask_purities(subsystem_masks(subsystems, self.num_qubits))

    def mask_purities(self, masks: Sequence[int]) -> np.ndarray:
        """``purities`` for subsystems given as bit masks."""
        if len(masks) > 4 * self.num_qubits and self.num_qubits <= MAX_MATRIX_QUBITS:
            tensor = paulis.pauli_tensor(self.reduced(range(self.num_qubits)))
            return paulis.subset_purities(tensor)[list(masks)]
        return np.array([self._purity(qubits_of(mask)) for mask in masks])

    def has_reduced(self, width: int) -> bool:
        """Whether ``reduced`` can serve a subsystem of ``width`` qubits."""
        return width <= MAX_MATRIX_QUBITS or width == self.num_qubits <= MAX_ROTATED_QUBITS

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        """The state of ``qubits``, given in rising order, as a vector or a density matrix."""
        raise NotImplementedError

    def spin_means(self, qubits: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        """A map from axes (settings, k, 3) to each subset's mean spin product (2^k, settings)."""
        state = self.reduced(qubits)
        if state.ndim == 2:
            tensor = paulis.pauli_tensor(state)
            return lambda axes: kernels.contract(tensor, axes)

        def of_vector(axes: np.ndarray) -> np.ndarray:
            table = kernels.rotated_probabilities(state, rotations(axes))
            kernels.apply_local(table, np.tile([[1.0, 1.0], [1.0, -1.0]], (len(qubits), 1, 1)))
            return table

        return of_vector

    def _purity(self, qubits: tuple[int, ...]) -> float:
        raise NotImplementedError


class DenseTarget(Target):
    """A state vector or a density matrix, in Qiskit's order."""

    def __init__(self, state: np.ndarray) -> None:
        self.num_qubits = paulis.count_qubits(state)
        self._state = state

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        state = self._state
        if len(qubits) == self.num_qubits:
            return state
        if state.ndim == 1:
            return paulis.reduced_state(state, qubits)
        for qubit in sorted(set(range(self.num_qubits)) - set(qubits), reverse=True):
            half = len(state) // 2
            parts = state.reshape((half >> qubit, 2, 1 << qubit) * 2)
            state = (parts[:, 0, :, :, 0] + parts[:, 1, :, :, 1]).reshape(half, half)
        return state

    def _purity(self, qubits: tuple[int, ...]) -> float:
        if self._state.ndim == 1 and 2 * len(qubits) > self.num_qubits:
            qubits = tuple(q for q in range(self.num_qubits) if q not in qubits)
        state = self.reduced(qubits) if qubits else np.ones(1)
        return float(np.vdot(state, state).real)


class WideTarget(Target):
    """A simulated state too wide to hold in full, which knows its purities and small parts."""

    def __init__(self, state: Any) -> None:
        self.num_qubits = state.num_qubits
        self._state = state

    def has_reduced(self, width: int) -> bool:
        return width <= MAX_WIDE_PART_QUBITS

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        return self._state.reduced_state(qubits)

    def _purity(self, qubits: tuple[int, ...]) -> float:
        return self._state.purity(qubits)


def as_target(state: Any, num_qubits: int | None = None) -> Target:
    """Check a Statevector, DensityMatrix, StabilizerState, circuit, array or simulated state.

    Arrays are in Qiskit's order, with qubit q as bit q of the index. A circuit starts from
    |0...0>, and its final measurements are ignored; a transpiled one is read through its layout,
    as ``measure`` reads it. ``num_qubits`` is the width to insist on.

    >>> as_target(np.array([1, 0, 0, 1]) / 2**0.5).purities("prefixes").round(6).tolist()
    [0.5, 1.0]
    """
    if getattr(state, "layout", None) is None:
        _check_width(getattr(state, "num_qubits", None), num_qubits)
    target = _converted(state)
    _check_width(target.num_qubits, num_qubits)
    return target


def _check_width(width: int | None, expected: int | None) -> None:
    if None not in (width, expected) and width != expected:
        raise InputError(
            f"the target state has {width} qubits, but the record has {expected}; give the state "
            "of the measured qubits"
        )


def _converted(state: Any) -> Target:
    if isinstance(state, Target):
        return state
    if hasattr(state, "to_qiskit"):
        if state.num_qubits > MAX_ROTATED_QUBITS:
            return WideTarget(state)
        state = state.to_qiskit()
    if not isinstance(state, np.ndarray | list | tuple):
        from qmlcp.states.qiskit_targets import from_qiskit

        state = from_qiskit(state)
    return state if isinstance(state, Target) else DenseTarget(_checked_array(state))


def _checked_array(values: Any) -> np.ndarray:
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
        return state / np.sqrt(total)
    if abs(state - state.conj().T).max() > _TOLERANCE or not _is_positive(state):
        raise InputError("the target is no density matrix: it must be Hermitian and positive")
    if np.vdot(state, state).real > total**2 - 1e-12:
        column = state[:, state.diagonal().real.argmax()]
        return column / np.linalg.norm(column)
    return state / total


def _is_positive(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix + 10 * _TOLERANCE * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True
