"""States held in full: a vector if pure, and otherwise a Pauli tensor."""

from collections.abc import Sequence

import numpy as np

from qmlcp.states import paulis, sampler
from qmlcp.states.state import State


class VectorState(State):
    """A normalised ``vector`` of 2^N amplitudes."""

    name = "a state vector"
    pure = True

    def __init__(self, vector: np.ndarray) -> None:
        self.num_qubits = paulis.count_qubits(vector)
        self.vector = vector

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        rows = paulis.by_qubits(self.vector, qubits, 2)
        if len(qubits) == self.num_qubits:
            return rows.ravel()
        # With the parts side by side, NumPy works out only half of the symmetric product.
        parts = np.concatenate([rows.real, rows.imag])
        (real, upper), (lower, imag) = (np.hsplit(half, 2) for half in np.split(parts @ parts.T, 2))
        return real + imag + 1j * (lower - upper)

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        return sampler.sample(self.vector, axes, num_shots, rng)

    def prefix_overlaps(self, other: State) -> np.ndarray:
        if not other.pure:
            return super().prefix_overlaps(other)
        vectors, overlaps = (self.vector, other.reduced(self._shared_qubits(other))), []
        for size in range(1, self.num_qubits + 1):
            a, b = (vector.reshape(-1, 2**size) for vector in vectors)
            if 2 * size <= self.num_qubits:
                overlaps.append(np.vdot(a.T @ a.conj(), b.T @ b.conj()).real)
            else:
                overlaps.append(np.linalg.norm(a @ b.conj().T) ** 2)
        return np.array(overlaps)


class MixedState(State):
    """A density matrix, as the ``tensor`` of its 4^N Pauli expectation values."""

    name = "a density matrix"
    pure = False

    def __init__(self, tensor: np.ndarray) -> None:
        self.num_qubits = paulis.count_qubits(tensor) // 2
        self.tensor = tensor

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        return np.ascontiguousarray(paulis.by_qubits(self.tensor, qubits, 4, traced=True))

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        return paulis.density_matrix(self.pauli_tensor(qubits))

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        return sampler.sample_tensor(self.tensor, axes, num_shots, rng)

    def _purity(self, qubits: list[int]) -> float:
        return np.square(self.pauli_tensor(qubits)).sum(dtype=float) / 2 ** len(qubits)
