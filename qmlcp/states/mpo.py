"""A mixed state of a chain, as a real matrix product operator in the Pauli basis."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from qmlcp.jit import njit
from qmlcp.records import arrays
from qmlcp.states import matrix_products, paulis, readout
from qmlcp.states.limits import MAX_TENSOR_QUBITS, check_qubits
from qmlcp.states.matrix_products import Sites
from qmlcp.states.sampler import empty_words
from qmlcp.states.state import State

# The numbers that a batch of shots carries from site to site: few enough to stay in cache.
_CARRIED = 2**16


class MatrixProductOperator(State):
    """Tr(rho P) is the product of the matrices ``tensors[q][:, P_q]``, for I, X, Y, Z = 0 to 3."""

    name = "a matrix product operator"
    pure = False

    def __init__(self, tensors: Sites) -> None:
        self.num_qubits = len(tensors)
        self.tensors = tensors
        self.bond_dimension = max(map(len, tensors))

    def site_tensors(self, order: Sequence[int]) -> Sites:
        return self.tensors if list(order) == self.chain else super().site_tensors(order)

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        check_qubits(len(qubits), MAX_TENSOR_QUBITS, "a density matrix")
        sites, half = self._stretch(sorted(qubits)), len(qubits) // 2
        left, right = np.ones((1, 1)), np.ones((1, 1))
        for site in sites[:half]:
            left = (left @ site.swapaxes(0, 1)).reshape(-1, site.shape[2])
        for site in sites[half:][::-1]:
            right = np.tensordot(right, site.T, 1).reshape(-1, len(site))
        ranks = np.argsort(np.argsort(qubits)).tolist()
        return paulis.by_qubits((right @ left.T).ravel(), ranks, 4, traced=True)

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        return paulis.density_matrix(self.pauli_tensor(qubits))

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        """Each shot carries the state given its bits so far, from one end of the chain."""
        words = empty_words(len(axes), num_shots, arrays.num_words(self.num_qubits))
        bias, axes = readout.bias_and_axes(axes)
        effects = (np.concatenate([1 + bias[..., None], axes], axis=2) / 2).astype(np.float32)
        traces = [(trace / np.linalg.norm(trace)).astype(np.float32) for trace in self._right]
        sites = [np.ascontiguousarray(site.swapaxes(0, 1), np.float32) for site in self.tensors]
        for batch in arrays.slices(len(words), num_shots * self.bond_dimension, _CARRIED):
            carried = np.ones((*words[batch].shape[:2], 1), np.float32)
            for q, site in enumerate(sites):
                uniforms = rng.random(carried.shape[:2], np.float32)
                bits = words[batch, :, q // 64]
                carried = _measure(
                    carried, site, traces[q + 1], effects[batch, q], uniforms, bits, q % 64
                )
        return words.reshape(-1, words.shape[2])

    def _purity(self, qubits: list[int]) -> float:
        sites = self._stretch(qubits)
        return matrix_products.overlap(sites, sites, range(len(sites)))

    def _defining(self) -> list[np.ndarray]:
        return self.tensors

    def _stretch(self, qubits: list[int]) -> Sites:
        """The sites of the state of rising ``qubits``."""
        first, end = qubits[0], qubits[-1] + 1
        sites = self.tensors[first:end]
        sites[0] = np.tensordot(self._left[first], sites[0], 1)[None]
        sites[-1] = sites[-1] @ self._right[end][:, None]
        return matrix_products.without(sites, {q - first for q in {*range(first, end)} - {*qubits}})

    @cached_property
    def _left(self) -> list[np.ndarray]:
        """The trace of all that lies to the left of each bond."""
        return list(accumulate((a[:, 0] for a in self.tensors), np.matmul, initial=np.ones(1)))

    @cached_property
    def _right(self) -> list[np.ndarray]:
        backwards = (a[:, 0].T for a in self.tensors[::-1])
        return list(accumulate(backwards, np.matmul, initial=np.ones(1)))[::-1]


@njit(cache=True, fastmath=True, error_model="numpy")
def _measure(
    carried: np.ndarray,
    site: np.ndarray,
    trace: np.ndarray,
    effects: np.ndarray,
    uniforms: np.ndarray,
    bits: np.ndarray,
    place: int,
) -> np.ndarray:
    """Measure one site in every (setting, shot), and return the vectors for the next bond."""
    _, left, right = site.shape
    result = np.zeros((*uniforms.shape, right), np.float32)
    matrices = np.empty((2, left, right), np.float32)
    weights = np.empty((2, left), np.float32)
    for setting in range(len(uniforms)):
        e, x, y, z = effects[setting]
        for a in range(left):
            zero = one = np.float32(0)
            for b in range(right):
                entry = (
                    e * site[0, a, b] + x * site[1, a, b] + y * site[2, a, b] + z * site[3, a, b]
                )
                matrices[0, a, b], matrices[1, a, b] = entry, site[0, a, b] - entry
                zero += entry * trace[b]
                one += (site[0, a, b] - entry) * trace[b]
            weights[0, a], weights[1, a] = zero, one
        for shot in range(uniforms.shape[1]):
            zero = one = np.float32(0)
            for a in range(left):
                zero += carried[setting, shot, a] * weights[0, a]
                one += carried[setting, shot, a] * weights[1, a]
            bit = int(zero <= 0 or uniforms[setting, shot] * (zero + one) < one)
            bits[setting, shot] |= np.uint64(bit) << np.uint64(place)
            scale = np.float32(1) / (one if bit else zero)
            for a in range(left):
                share = carried[setting, shot, a] * scale
                for b in range(right):
                    result[setting, shot, b] += share * matrices[bit, a, b]
    return result
