"""A Hamiltonian as a sum of Pauli terms, whichever way it was given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qmlcp.errors import InputError, positive_integer
from qmlcp.records.arrays import numeric_array

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

MAX_SITES = 1000


class Term(NamedTuple):
    """A Pauli term, in the layout of Qiskit's ``SparsePauliOp.from_sparse_list``."""

    paulis: str
    qubits: tuple[int, ...]
    coefficient: float

    @property
    def label(self) -> str:
        """Its factors, such as "X0 Z3"."""
        return " ".join(map("{}{}".format, self.paulis, self.qubits))


class Exchange(NamedTuple):
    """H = sum_{i<j} [hopping_ij (s+_i s-_j + h.c.) + zz_ij Z_i Z_j] + sum_i fields_i Z_i.

    It conserves the magnetisation, on which the engines' fast paths rest.
    """

    hopping: np.ndarray
    zz: np.ndarray
    fields: np.ndarray


class Hamiltonian:
    """Any sum of Pauli terms with real coefficients, in rad/s.

    Args:
        terms: (paulis, qubits, coefficient) for each. Equal strings are added up, and a multiple
            of the identity is dropped.

    >>> Hamiltonian(3, [("ZX", (2, 0), 1.0), ("XZ", (0, 2), 0.5)]).terms
    [Term(paulis='XZ', qubits=(0, 2), coefficient=1.5)]
    """

    def __init__(self, num_qubits: int, terms: Iterable[tuple[str, Iterable[int], float]]) -> None:
        self.num_qubits = checked_sites(positive_integer(num_qubits, "num_qubits"))
        sums: dict[tuple[str, tuple[int, ...]], complex] = {}
        for paulis, qubits, coefficient in terms:
            string = _string(paulis, tuple(qubits), self.num_qubits)
            sums[string] = sums.get(string, 0) + coefficient
        sums.pop(("", ()), None)
        values = numeric_array(list(sums.values()), "a Hamiltonian's coefficients")
        if not np.isfinite(values).all() or (abs(values.imag) > 1e-9 * abs(values.real)).any():
            raise InputError("a Hamiltonian's coefficients must be real, finite numbers, in rad/s")
        self._terms = [Term(*key, float(c)) for key, c in zip(sums, values.real, strict=True) if c]

    @property
    def terms(self) -> list[Term]:
        """The non-zero terms, each with its qubits in rising order."""
        return list(self._terms)

    @cached_property
    def exchange(self) -> Exchange | None:
        """Its matrices if it holds only XX + YY, ZZ and Z, and otherwise None."""
        pairs = {name: np.zeros((self.num_qubits,) * 2) for name in ("XX", "YY", "ZZ")}
        fields = np.zeros(self.num_qubits)
        for paulis, qubits, coefficient in self.terms:
            if paulis == "Z":
                fields[qubits] = coefficient
            elif paulis in pairs:
                pairs[paulis][qubits] = pairs[paulis][qubits[::-1]] = coefficient
            else:
                return None
        xx, yy, zz = pairs.values()
        return Exchange(xx + yy, zz, fields) if np.allclose(xx, yy, 1e-12, 0) else None

    @property
    def nearest_neighbour(self) -> bool:
        """Whether only neighbouring qubits are coupled."""
        return all(term.qubits[-1] - term.qubits[0] <= 1 for term in self.terms)

    @property
    def speed(self) -> float:
        """The rate at which the fastest spin turns: 2 sqrt(sum c^2) over the terms on it."""
        squares = np.zeros(self.num_qubits)
        for _, qubits, coefficient in self.terms:
            squares[list(qubits)] += coefficient**2
        return 2 * float(np.sqrt(squares.max()))

    def to_qiskit(self) -> SparsePauliOp:
        """The same operator."""
        from qiskit.quantum_info import SparsePauliOp

        return SparsePauliOp.from_sparse_list(self.terms, self.num_qubits)

    def __repr__(self) -> str:
        return f"<Hamiltonian: {self.num_qubits} qubits, {len(self.terms)} terms>"


def as_hamiltonian(chain: Hamiltonian | SparsePauliOp) -> Hamiltonian:
    """A chain as it is, or the terms of a SparsePauliOp."""
    if isinstance(chain, Hamiltonian):
        return chain
    from qiskit.quantum_info import SparsePauliOp

    if not isinstance(chain, SparsePauliOp):
        raise InputError(
            "chain must be an XYChain, a HeisenbergChain, an IsingChain or a SparsePauliOp, "
            f"got {type(chain).__name__}"
        )
    if chain.parameters:
        raise InputError("the SparsePauliOp has free parameters; call assign_parameters first")
    terms = [(paulis, qubits, complex(value)) for paulis, qubits, value in chain.to_sparse_list()]
    return Hamiltonian(chain.num_qubits, terms)  # type: ignore[arg-type]


def parsed_terms(coefficients: Mapping[str, float], num_qubits: int) -> list[Term]:
    """Terms from their ``Term.label`` or their Qiskit label. A sum shares one coefficient.

    >>> [term.label for term in parsed_terms({"Z3 X0 + Y1": 1.0, "IIZX": 2.0}, 4)]
    ['X0 Z3', 'Y1', 'X0 Z1']
    """
    return [
        Term(*_parsed(label.strip(), num_qubits), coefficient)
        for text, coefficient in coefficients.items()
        for label in text.split("+")
    ]


def checked_sites(num_qubits: int) -> int:
    """Refuse a chain past the limit."""
    if num_qubits > MAX_SITES:
        raise InputError(f"a chain has at most {MAX_SITES} qubits, got {num_qubits}")
    return num_qubits


def _parsed(label: str, num_qubits: int) -> tuple[str, tuple[int, ...]]:
    factors = label.split()
    if len(label) == num_qubits and set(label) <= {*"IXYZ"}:
        factors = [f"{letter}{qubit}" for qubit, letter in enumerate(label[::-1]) if letter != "I"]
    if not factors or not all(factor[1:].isdecimal() for factor in factors):
        raise InputError(f"{label!r} is no Pauli term; write each factor with its qubit: 'X0 Z3'")
    letters = "".join(factor[0] for factor in factors)
    return _string(letters, tuple(int(factor[1:]) for factor in factors), num_qubits)


# A fit builds hundreds of Hamiltonians from the same strings.
@lru_cache(4096)
def _string(paulis: str, qubits: tuple[int, ...], num_qubits: int) -> tuple[str, tuple[int, ...]]:
    inside = all(0 <= qubit < num_qubits for qubit in qubits)
    if not (inside and len(paulis) == len(qubits) == len(set(qubits)) and set(paulis) <= {*"XYZ"}):
        raise InputError(
            f"a term needs one of X, Y, Z on each of some different qubits from 0 to "
            f"{num_qubits - 1}, got {paulis!r} on {list(qubits)}"
        )
    factors = sorted(zip(map(int, qubits), paulis, strict=True))
    return "".join(letter for _, letter in factors), tuple(qubit for qubit, _ in factors)
