"""Observables as checked sums of Pauli strings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from qmlcp.errors import InputError

# A string of higher weight is never measured, and its variance 3^weight would overflow.
MAX_WEIGHT = 100


@dataclass(frozen=True)
class Strings:
    """The Pauli strings of several observables, laid out as in ``pauli_kernels``.

    Attributes:
        constants: (observables,), the coefficients of the identity.
        owners: (strings,), rising: the observable to which each string belongs.
    """

    constants: np.ndarray
    owners: np.ndarray
    coefficients: np.ndarray
    starts: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, observables: list[Any], num_qubits: int) -> Strings:
        """From SparsePauliOps, Paulis or Qiskit labels, whose rightmost letter is qubit 0."""
        operators = [_operator(observable, num_qubits) for observable in observables]
        if not operators:
            raise InputError("observables is empty; pass at least one SparsePauliOp")
        paulis = [operator.paulis for operator in operators]
        x, z = np.concatenate([p.x for p in paulis]), np.concatenate([p.z for p in paulis])
        values = np.concatenate([operator.coeffs for operator in operators])
        owners = np.repeat(np.arange(len(operators)), [len(p.x) for p in paulis])
        if values.dtype == object or not np.isfinite(values).all():
            raise InputError("an observable's coefficients must be finite numbers, not parameters")
        if abs(values.imag).max() > 1e-9 * abs(values).max():
            raise InputError(
                f"observable {owners[abs(values.imag).argmax()]} has a complex coefficient, so it "
                "is not Hermitian; estimate its real and imaginary parts separately"
            )
        acts = (x | z).any(axis=1)
        constants = np.bincount(owners, values.real * ~acts)
        kept = acts & (values.real != 0)
        strings, qubits = np.nonzero((x | z)[kept])
        letters = 1 + z[kept][strings, qubits].astype(int) - x[kept][strings, qubits]
        starts = np.searchsorted(strings, np.arange(kept.sum() + 1))
        return cls(constants, owners[kept], values.real[kept], starts, 3 * qubits + letters)

    @property
    def weights(self) -> np.ndarray:
        """The number of qubits on which each string acts."""
        return np.diff(self.starts)

    @property
    def rarities(self) -> np.ndarray:
        """3^weight: one random Pauli setting in so many measures the string."""
        return 3.0 ** np.minimum(self.weights, MAX_WEIGHT)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum a value per string over each observable."""
        return np.bincount(self.owners, values, len(self.constants)).astype(float)

    def largest(self, values: np.ndarray) -> np.ndarray:
        """The largest of a value per string in each observable, or 0."""
        result = np.zeros(len(self.constants))
        np.maximum.at(result, self.owners, values)
        return result


def _operator(observable: Any, num_qubits: int) -> Any:
    from qiskit.exceptions import QiskitError
    from qiskit.quantum_info import Pauli, SparsePauliOp

    if isinstance(observable, str | Pauli):
        try:
            observable = SparsePauliOp(observable)
        except QiskitError as error:
            raise InputError(f"{observable!r} is not a Pauli label such as 'IXYZ'") from error
    if not isinstance(observable, SparsePauliOp):
        raise InputError(
            "an observable must be a SparsePauliOp, a Pauli or a label such as 'IXYZ', "
            f"got {type(observable).__name__}"
        )
    if observable.num_qubits != num_qubits:
        raise InputError(
            f"an observable acts on {observable.num_qubits} qubits, but the record has "
            f"{num_qubits}; pad it with identities, as SparsePauliOp.from_sparse_list does"
        )
    return observable if len(observable.coeffs) == 1 else observable.simplify(atol=0, rtol=0)
