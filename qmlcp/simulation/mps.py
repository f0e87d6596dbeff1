"""A matrix product state: its purities and overlaps."""

from functools import reduce
from typing import Self

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import Subsystem, subsystem_qubits
from qmlcp.simulation import mps_sampler
from qmlcp.simulation.engines import MAX_VECTOR_QUBITS
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.states import State, check_qubits, shrunk_matrix
from qmlcp.states.paulis import pauli_tensor

# The most complex numbers in the largest array of a contraction.
_MAX_ENTRIES = 2**24


class MatrixProductState(State):
    """A pure state of right-canonical ``tensors``, each shaped (left bond, 2, right bond)."""

    def __init__(
        self, quench: Quench, time: float, tensors: list[np.ndarray], truncation_error: float
    ) -> None:
        super().__init__(quench, time, "mps")
        norm = np.sqrt(reduce(_transfer, zip(tensors, tensors, strict=True), np.eye(1)).real)
        self.tensors = [tensors[0] / norm, *tensors[1:]]
        self.truncation_error = truncation_error
        self.bond_dimension = max(tensor.shape[2] for tensor in tensors)

    def reduced_state(self, subsystem: Subsystem) -> np.ndarray:
        """The density matrix of a few qubits, in rising order, with the measurement shrink."""
        qubits = sorted(subsystem_qubits(subsystem, self.num_qubits))
        most = int(np.log2(_MAX_ENTRIES / self.bond_dimension**2) / 2)
        check_qubits(len(qubits), most, f"a reduced state at bond dimension {self.bond_dimension}")
        tensor = pauli_tensor(_reduced_state(*self._around(qubits)))
        return shrunk_matrix(tensor / tensor[0], self._shrink[qubits])

    def _array(self) -> np.ndarray:
        check_qubits(self.num_qubits, MAX_VECTOR_QUBITS, "a state vector")
        vector = np.ones((1, 1))
        for tensor in self.tensors:
            vector = (vector @ tensor.transpose(1, 0, 2)).reshape(2 * len(vector), -1)
        return vector[:, 0]

    def _sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        return mps_sampler.sample(self.tensors, axes, num_shots, rng)

    def _prefix_overlaps(self, other: Self) -> np.ndarray:
        gram, overlaps = np.eye(1), []
        for pair in zip(self.tensors, other.tensors, strict=True):
            gram = _transfer(gram, pair)
            overlaps.append(np.vdot(gram, gram).real)
        return np.array(overlaps)

    def _purity(self, qubits: list[int]) -> float:
        pure = (self._shrink == 1).all()
        if pure:
            rest = sorted(set(range(self.num_qubits)) - set(qubits))
            prefix = qubits if qubits[0] == 0 else rest
            if prefix[-1] == len(prefix) - 1:
                return self._prefix_overlaps(self)[prefix[-1]]
            qubits = min(qubits, rest, key=len)
        gram, span, shrinks = self._around(qubits)
        bond = max(max(tensor.shape[::2]) for tensor in span)
        if min(2 ** len(qubits), bond) ** 2 * bond**2 > _MAX_ENTRIES:
            raise InputError(
                f"the purity of these {len(qubits)} qubits is too costly at bond dimension {bond}; "
                "ask for fewer qubits or, without measurement_shrink, for one end of the chain"
            )
        if 2 ** len(qubits) <= bond:
            return self._reduced_purity(_reduced_state(gram, span, shrinks), qubits)
        return _two_copies(gram, span, shrinks)

    def _around(self, qubits: list[int]) -> tuple[np.ndarray, list[np.ndarray], list[float | None]]:
        """The part left of ``qubits``; the sites that they span; and their shrinks, or None."""
        before, span = self.tensors[: qubits[0]], self.tensors[qubits[0] : qubits[-1] + 1]
        gram = reduce(_transfer, zip(before, before, strict=True), np.eye(1))
        sites = range(qubits[0], qubits[-1] + 1)
        return gram, span, [self._shrink[q] if q in qubits else None for q in sites]


def _transfer(gram: np.ndarray, pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Carry the inner products (..., ket bond, bra bond) of the left parts across one site."""
    return sum(_extend(gram, *pair, spin, spin) for spin in (0, 1))  # type: ignore[return-value]


def _extend(gram: np.ndarray, ket: np.ndarray, bra: np.ndarray, s: int, t: int) -> np.ndarray:
    return np.ascontiguousarray(ket[:, s].T) @ gram @ bra[:, t].conj()


def _reduced_state(
    gram: np.ndarray, span: list[np.ndarray], shrinks: list[float | None]
) -> np.ndarray:
    """The density matrix of the sites whose shrink is not None, before that shrink."""
    gram = gram[None, None]
    for tensor, shrink in zip(span, shrinks, strict=True):
        if shrink is None:
            gram = _transfer(gram, (tensor, tensor))
        else:
            rows = [[_extend(gram, tensor, tensor, s, t) for t in (0, 1)] for s in (0, 1)]
            gram = np.concatenate([np.concatenate(row, axis=1) for row in rows])
    return gram.trace(axis1=2, axis2=3)


def _two_copies(gram: np.ndarray, span: list[np.ndarray], shrinks: list[float | None]) -> float:
    """The mean, on two copies, of shrink^2 SWAP + (1 - shrink^2) / 2 for each site of A."""
    both = np.multiply.outer(gram, gram)
    for tensor, shrink in zip(span, shrinks, strict=True):
        swap, keep = (0.0, 1.0) if shrink is None else (shrink**2, (1 - shrink**2) / 2)
        # Swapping a site's spins is crossing the two bras for the length of that site.
        parts = ((keep, (0, 1, 2, 3)), (swap, (0, 3, 2, 1)))
        both = sum(
            weight * _transfer_both(both.transpose(axes), tensor).transpose(axes)
            for weight, axes in parts
            if weight
        )
    return np.einsum("aabb", both).real


def _transfer_both(both: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    for _ in range(2):
        both = _transfer(np.ascontiguousarray(both), (tensor, tensor)).transpose(2, 3, 0, 1)
    return both
