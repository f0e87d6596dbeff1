"""A matrix product state: its reduced states, purities and overlaps, without its vector."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from qmlcp.states import mps_sampler
from qmlcp.states.dense import VectorState
from qmlcp.states.limits import MAX_MATRIX_QUBITS, MAX_ROTATED_QUBITS, MAX_VECTOR_QUBITS, NotExact
from qmlcp.states.state import State

# The most complex numbers in the largest array of a contraction.
_ENTRIES = 2**24


class MatrixProductState(State):
    """A pure state of right-canonical ``tensors``, each shaped (left bond, 2, right bond).

    A purity that would take more than ``max_work`` multiplications raises NotExact.
    """

    name = "a matrix product state"
    pure = True

    def __init__(self, tensors: list[np.ndarray], max_work: float = np.inf) -> None:
        self._max_work = max_work
        self.num_qubits = len(tensors)
        norm = np.sqrt(_grams(tensors, tensors)[-1].real)
        self.tensors = [tensors[0] / norm, *tensors[1:]]
        self.bond_dimension = max(tensor.shape[2] for tensor in tensors)

    def site_tensors(self, order: Sequence[int]) -> list[np.ndarray]:
        return self.tensors if list(order) == self.chain else super().site_tensors(order)

    def has_reduced(self, width: int) -> bool:
        narrow = self.num_qubits <= MAX_ROTATED_QUBITS
        return super().has_reduced(width) and (narrow or width <= self._widest_part)

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        if len(qubits) == self.num_qubits or len(qubits) > self._widest_part:
            if self.num_qubits > MAX_VECTOR_QUBITS:
                raise NotExact(
                    f"{len(qubits)} qubits are too many to hold in full at bond dimension "
                    f"{self.bond_dimension}; ask for fewer, or for the purity of an end"
                )
            vector = np.ones((1, 1))
            for tensor in self.tensors:
                vector = (vector @ tensor.transpose(1, 0, 2)).reshape(2 * len(vector), -1)
            return VectorState(vector[:, 0]).reduced(qubits)
        # The two halves meet in the middle, so that neither holds the whole matrix for each bond.
        sites, half = sorted(qubits), len(qubits) // 2
        onwards = [(self.tensors[q], q in sites) for q in range(sites[0], sites[-1] + 1)]
        cut = sites[half] - sites[0]
        left = _opened(self._grams[sites[0]], onwards[:cut])
        backwards = [(tensor.T, kept) for tensor, kept in onwards[cut:][::-1]]
        right = _opened(np.eye(len(backwards[0][0])), backwards)
        matrix = np.tensordot(left, right, ([2, 3], [2, 3]))
        order = sites[:half][::-1] + sites[half:]
        axes = [order.index(qubit) for qubit in reversed(qubits)]
        matrix = matrix.transpose(0, 2, 1, 3).reshape([2] * 2 * len(axes))
        return matrix.transpose(axes + [len(axes) + a for a in axes]).reshape(2 ** len(axes), -1)

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        return mps_sampler.sample(self.tensors, axes, num_shots, rng)

    def prefix_overlaps(self, other: State) -> np.ndarray:
        self._shared_qubits(other)
        if not isinstance(other, MatrixProductState):
            return super().prefix_overlaps(other)
        return np.array([np.vdot(g, g).real for g in _grams(self.tensors, other.tensors)[1:]])

    def shrunk_purity(self, qubits: list[int], shrinks: np.ndarray) -> float:
        """The mean, on two copies, of shrink^2 SWAP + (1 - shrink^2) / 2 for each of ``qubits``."""
        span = self.tensors[qubits[0] : qubits[-1] + 1]
        bonds = [max(tensor.shape[::2]) for tensor in span]
        as_matrix, as_copies = 4 ** len(qubits) * max(bonds) ** 2, 8 * sum(b**5 for b in bonds)
        if min(as_matrix, as_copies) > self._max_work:
            raise NotExact(
                f"the purity of these {len(qubits)} qubits is too costly at bond dimension "
                f"{max(bonds)}; ask for fewer, or for one end of the chain"
            )
        if max(bonds) ** 4 > _ENTRIES or (
            as_matrix < as_copies and len(qubits) <= self._widest_part
        ):
            return super().shrunk_purity(qubits, shrinks)
        swaps = dict(zip(qubits, shrinks**2, strict=True))
        both = np.multiply.outer(self._grams[qubits[0]], self._grams[qubits[0]])
        for site, tensor in enumerate(span, qubits[0]):
            swap, keep = (swaps[site], (1 - swaps[site]) / 2) if site in swaps else (0, 1)
            # Swapping a site's spins is crossing the two bras for the length of that site.
            parts = ((keep, (0, 1, 2, 3)), (swap, (0, 3, 2, 1)))
            both = sum(w * _transfer_both(both, tensor, axes) for w, axes in parts if w)
        return np.einsum("aabb", both).real

    def _purity(self, qubits: list[int]) -> float:
        prefix = qubits if qubits[0] == 0 else sorted(set(range(self.num_qubits)) - set(qubits))
        if prefix[-1] == len(prefix) - 1:
            return np.linalg.norm(self._grams[len(prefix)]) ** 2
        side = self._smaller_side(qubits)
        return self.shrunk_purity(side, np.ones(len(side)))

    def _defining(self) -> list[np.ndarray]:
        return self.tensors

    @cached_property
    def _grams(self) -> list[np.ndarray]:
        return _grams(self.tensors, self.tensors)

    @property
    def _widest_part(self) -> int:
        return min(MAX_MATRIX_QUBITS, 2 * int(np.log2(_ENTRIES / self.bond_dimension**2) / 2))


def _grams(kets: list[np.ndarray], bras: list[np.ndarray]) -> list[np.ndarray]:
    """The inner products (ket bond, bra bond) of the parts to the left of each bond."""
    return list(accumulate(zip(kets, bras, strict=True), _transfer, initial=np.eye(1)))


def _transfer(gram: np.ndarray, pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Carry inner products (..., ket bond, bra bond) across one site."""
    return _extend(gram, *pair, 0, 0) + _extend(gram, *pair, 1, 1)


def _extend(gram: np.ndarray, ket: np.ndarray, bra: np.ndarray, s: int, t: int) -> np.ndarray:
    return np.ascontiguousarray(ket[:, s].T) @ gram @ bra[:, t].conj()


def _opened(gram: np.ndarray, sites: list[tuple[np.ndarray, bool]]) -> np.ndarray:
    """(row, column, ket bond, bra bond), with each kept site as the new highest bit."""
    gram = gram[None, None]
    for tensor, kept in sites:
        if kept:
            rows = [[_extend(gram, tensor, tensor, s, t) for t in (0, 1)] for s in (0, 1)]
            gram = np.concatenate([np.concatenate(row, axis=1) for row in rows])
        else:
            gram = _transfer(gram, (tensor, tensor))
    return gram


def _transfer_both(both: np.ndarray, tensor: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    both = both.transpose(axes)
    for _ in range(2):
        both = _transfer(np.ascontiguousarray(both), (tensor, tensor)).transpose(2, 3, 0, 1)
    return both.transpose(axes)
