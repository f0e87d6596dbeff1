"""Observables as checked sums of Pauli strings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from qmlcp.errors import InputError

if TYPE_CHECKING:
    from qiskit.quantum_info import Pauli, SparsePauliOp

    Observable: TypeAlias = SparsePauliOp | Pauli | str

# A string of higher weight is never measured, and its variance 3^weight would overflow.
MAX_WEIGHT = 100


@dataclass(frozen=True)
class Strings:
    """The Pauli strings of several observables, without the identity.

    String t acts on the qubits ``factors[starts[t]:starts[t + 1]] // 3``, each with the Pauli
    ``factor % 3``: X, Y or Z.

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
    def of(cls, observables: Sequence[Observable], num_qubits: int) -> Strings:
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

    @property
    def masks(self) -> list[int]:
        """The qubits on which each observable acts."""
        masks = [0] * len(self.constants)
        owners, qubits = self.owners.repeat(self.weights).tolist(), (self.factors // 3).tolist()
        for owner, qubit in zip(owners, qubits, strict=True):
            masks[owner] |= 1 << qubit
        return masks

    def supports(self, num_qubits: int) -> np.ndarray:
        """(strings, qubits): whether each string acts on each qubit."""
        return self.letters(num_qubits) > 0

    def letters(self, num_qubits: int) -> np.ndarray:
        """(strings, qubits) of 0, 1, 2, 3 for I, X, Y, Z."""
        letters = np.zeros((len(self.owners), num_qubits), np.uint8)
        rows = np.repeat(np.arange(len(letters)), self.weights)
        letters[rows, self.factors // 3] = self.factors % 3 + 1
        return letters

    def factors_of(self, string: int) -> np.ndarray:
        """The factors of one string."""
        return self.factors[self.starts[string] : self.starts[string + 1]]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum a value per string over each observable."""
        return np.bincount(self.owners, values, len(self.constants)).astype(float)

    def largest(self, values: np.ndarray) -> np.ndarray:
        """The largest of a value per string in each observable, or 0."""
        result = np.zeros(len(self.constants))
        np.maximum.at(result, self.owners, values)
        return result


def label(factors: Sequence[int] | np.ndarray, num_qubits: int) -> str:
    """A string's label as Qiskit writes it, or only its factors if that would be long.

    >>> label([0, 5], 3), label([0, 5], 30)
    ('IZX', 'X0 Z1')
    """
    letters = {factor // 3: "XYZ"[factor % 3] for factor in factors}
    if num_qubits > 16:
        return " ".join(f"{letter}{qubit}" for qubit, letter in letters.items())
    return "".join(letters.get(qubit, "I") for qubit in reversed(range(num_qubits)))


def _operator(observable: Observable, num_qubits: int) -> SparsePauliOp:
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
