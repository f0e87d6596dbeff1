"""Spin chains. Each is defined once, here, for every engine and for Trotterized circuits."""

from __future__ import annotations

import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from qmlcp.errors import InputError, positive_integer
from qmlcp.records import Seed
from qmlcp.records.arrays import numeric_array, read_only
from qmlcp.simulation.hamiltonians import Exchange, Hamiltonian, Term, checked_sites


class Chain(Hamiltonian):
    """H = sum_{i<j} [hopping_ij (s+_i s-_j + h.c.) + zz_ij Z_i Z_j] + sum_i h_i Z_i, in rad/s.

    Attributes:
        couplings: (N, N), symmetric with a zero diagonal.
        fields: (N,), the h_i.
    """

    _hopping_per_coupling = 1.0
    _zz_per_coupling = 0.0

    def __init__(self, couplings: ArrayLike, fields: ArrayLike | None = None) -> None:
        self.couplings = read_only(_coupling_matrix(couplings))
        self.num_qubits = len(self.couplings)
        self.fields = per_qubit(0.0 if fields is None else fields, self.num_qubits, "fields")

    @classmethod
    def power_law(
        cls,
        num_qubits: int,
        coupling: float,
        alpha: float,
        *,
        field: float = 0.0,
        disorder: float = 0.0,
        seed: Seed = None,
        **options: ArrayLike,
    ) -> Self:
        """J_ij = coupling / |i - j|^alpha; an infinite ``alpha`` leaves the nearest neighbours.

        Each h_i is the uniform ``field`` B plus a draw from ``disorder * coupling * [-1, 1]``.
        ``options`` go to the constructor.

        >>> XYChain.power_law(10, 420, 1.24, field=50)
        <XYChain: 10 qubits, couplings up to 420 rad/s, fields up to 50 rad/s>
        """
        shape = power_law_matrix(num_qubits, alpha)
        pattern = np.random.default_rng(seed).uniform(-1, 1, num_qubits)
        return cls(coupling * shape, field + disorder * coupling * pattern, **options)

    def replace(self, couplings: ArrayLike, fields: ArrayLike) -> Self:
        """A chain of the same kind with other couplings and fields."""
        chain = copy.copy(self)
        Chain.__init__(chain, couplings, fields)
        return chain

    @property
    def exchange(self) -> Exchange | None:
        return Exchange(self.hopping, self.zz, self.fields)

    @property
    def hopping(self) -> np.ndarray:
        """(N, N), the coefficients of s+_i s-_j + h.c. = (X_i X_j + Y_i Y_j) / 2."""
        return self._hopping_per_coupling * self.couplings

    @property
    def zz(self) -> np.ndarray:
        """(N, N), the coefficients of Z_i Z_j."""
        return self._zz_per_coupling * self.couplings

    @property
    def nearest_neighbour(self) -> bool:
        return not np.triu(self.couplings, 2).any()

    @property
    def terms(self) -> list[Term]:
        """The non-zero Pauli terms. Those of one pair commute and are adjacent, XX first."""
        hopping, zz = self.hopping / 2, self.zz
        terms = [
            Term(paulis, (i, j), float(matrix[i, j]))
            for i, j in np.argwhere(np.triu(self.couplings)).tolist()
            for paulis, matrix in (("XX", hopping), ("YY", hopping), ("ZZ", zz))
        ]
        return [term for term in terms if term.coefficient] + self._field_terms()

    def _field_terms(self) -> list[Term]:
        return _on_each_qubit("Z", self.fields)

    def __repr__(self) -> str:
        coupling, field = abs(self.couplings).max(), abs(self.fields).max()
        sizes = f"couplings up to {coupling:.4g} rad/s, fields up to {field:.4g} rad/s"
        return f"<{type(self).__name__}: {self.num_qubits} qubits, {sizes}>"


class XYChain(Chain):
    """H = sum_{i<j} J_ij (s+_i s-_j + h.c.) + sum_i h_i Z_i, in rad/s.

    Args:
        couplings: J as a symmetric or upper triangular (N, N) matrix, or the N - 1 couplings
            between neighbours.
        fields: one h_i for each qubit, or one field B for all.
    """


class HeisenbergChain(Chain):
    """H = sum_{i<j} J_ij (Sx Sx + Sy Sy + anisotropy Sz Sz) + sum_i h_i Z_i, with S = sigma / 2.

    ``couplings`` and ``fields`` are as in ``XYChain``.

    >>> HeisenbergChain([1.0], anisotropy=2).terms[-1]
    Term(paulis='ZZ', qubits=(0, 1), coefficient=0.5)
    """

    _hopping_per_coupling = 0.5

    def __init__(
        self, couplings: ArrayLike, fields: ArrayLike | None = None, *, anisotropy: float = 1.0
    ) -> None:
        super().__init__(couplings, fields)
        if real_array(anisotropy, "anisotropy").ndim:
            raise InputError(f"anisotropy must be one number, got {anisotropy!r}")
        self.anisotropy = float(anisotropy)
        self._zz_per_coupling = self.anisotropy / 4


class IsingChain(Chain):
    """H = sum_{i<j} J_ij Z_i Z_j + sum_i h_i X_i + sum_i longitudinal_i Z_i, in rad/s.

    ``couplings`` are as in ``XYChain``, and ``fields`` are the transverse h_i.

    >>> [term.label for term in IsingChain([1.0], 0.5).terms]
    ['Z0 Z1', 'X0', 'X1']
    """

    _hopping_per_coupling = 0.0
    _zz_per_coupling = 1.0

    def __init__(
        self, couplings: ArrayLike, fields: ArrayLike | None = None, *, longitudinal: ArrayLike = 0
    ) -> None:
        super().__init__(couplings, fields)
        self.longitudinal = per_qubit(longitudinal, self.num_qubits, "longitudinal")

    @property
    def exchange(self) -> Exchange | None:
        return None if self.fields.any() else Exchange(self.hopping, self.zz, self.longitudinal)

    def _field_terms(self) -> list[Term]:
        return _on_each_qubit("X", self.fields) + _on_each_qubit("Z", self.longitudinal)


MODELS = {"xy": XYChain, "heisenberg": HeisenbergChain, "ising": IsingChain}


def named_chain(
    model: str,
    couplings: ArrayLike,
    fields: ArrayLike,
    anisotropy: float = 1.0,
    longitudinal: ArrayLike = 0.0,
) -> Chain:
    """The chain that a file calls ``model``, refusing an option of another kind of chain."""
    if anisotropy != 1 and model != "heisenberg":
        raise InputError("anisotropy needs model = 'heisenberg'")
    if model == "ising":
        return IsingChain(couplings, fields, longitudinal=longitudinal)
    if np.any(longitudinal):
        raise InputError("longitudinal needs model = 'ising'")
    if model == "heisenberg":
        return HeisenbergChain(couplings, fields, anisotropy=anisotropy)
    return XYChain(couplings, fields)


def _on_each_qubit(pauli: str, fields: np.ndarray) -> list[Term]:
    return [Term(pauli, (qubit,), field) for qubit, field in enumerate(fields.tolist()) if field]


def power_law_matrix(num_qubits: int, alpha: float) -> np.ndarray:
    """1 / |i - j|^alpha, with a zero diagonal."""
    sites = np.arange(checked_sites(positive_integer(num_qubits, "num_qubits")))
    distance = abs(sites[:, None] - sites).astype(float)
    return np.power(distance, -alpha, where=distance > 0, out=np.zeros_like(distance))


def real_array(values: ArrayLike, name: str) -> np.ndarray:
    """A float copy of ``values``, which must be real and finite."""
    array = numeric_array(values, name)
    if array.imag.any() or not np.isfinite(array).all():
        raise InputError(f"{name} must hold only real, finite numbers")
    return array.real.astype(float)


def per_qubit(values: ArrayLike, num_qubits: int, name: str) -> np.ndarray:
    """(N,) from one number for all qubits, or one for each."""
    array = real_array(values, name)
    if array.shape not in ((), (num_qubits,)):
        raise InputError(
            f"{name} must be one number, or one for each of the {num_qubits} qubits, "
            f"got shape {array.shape}"
        )
    return read_only(np.full(num_qubits, array))


def _coupling_matrix(couplings: ArrayLike) -> np.ndarray:
    matrix = real_array(couplings, "couplings")
    if matrix.ndim == 1:
        checked_sites(len(matrix) + 1)
        matrix = np.diag(matrix, 1)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(
            "couplings must be an (N, N) matrix or the N - 1 couplings between neighbours, "
            f"got shape {matrix.shape}"
        )
    checked_sites(len(matrix))
    upper, lower = np.triu(matrix, 1), np.tril(matrix, -1)
    if lower.any() and abs(upper - lower.T).max() > 1e-6 * abs(matrix).max():
        raise InputError("couplings must be symmetric or upper triangular, but J_ij is not J_ji")
    if matrix.diagonal().any():
        raise InputError("couplings must have a zero diagonal; pass on-site terms as fields")
    return upper + upper.T
