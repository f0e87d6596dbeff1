"""The Pauli values of a matrix product state, and strings drawn by their squares.

A string is a row of letters: 0, 1, 2, 3 for I, X, Y, Z. The sampler is that of Lami and Collura,
arXiv:2303.05536.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from qmlcp.records.arrays import slices
from qmlcp.states.limits import NotExact
from qmlcp.states.matrix_products import contract, in_paulis

MAX_LISTED_QUBITS = 10
"""The widest state whose 4^k strings are all listed. Those of a wider one are sampled."""

MAX_SAMPLED_BOND = 8
"""The largest bond of a wider state. A string costs its fourth power on each site."""

# Schmidt weights below this are rounding errors.
_NEGLIGIBLE = 1e-13


class PauliChain:
    """A pure state of k qubits, from normalised, right-canonical tensors (left, 2, right).

    Raises:
        NotExact: if a bond is too large.
    """

    def __init__(self, tensors: Sequence[np.ndarray]) -> None:
        self.tensors, bond = list(tensors), 1
        for tensor in reversed(self.tensors):
            _check_bond(len(tensor), len(self))
            rows = tensor.reshape(len(tensor), -1)
            defect = abs(rows @ rows.conj().T - np.eye(len(rows))).max()
            if tensor.shape[1:] != (2, bond) or not defect < 1e-6:
                raise ValueError("the tensors are not those of a right-canonical chain")
            bond = len(tensor)
        if bond != 1:
            raise ValueError("the chain has an open end")

    @classmethod
    def of_vector(cls, vector: np.ndarray) -> PauliChain:
        """From a normalised vector in Qiskit's order."""
        size = len(vector).bit_length() - 1
        tensors: list[np.ndarray] = []
        rest = vector.reshape((2,) * size).T.reshape(-1, 1)
        for _ in range(size):
            rest = rest.reshape(-1, 2 * rest.shape[1])
            weights, right = np.linalg.eigh(rest.conj().T @ rest)
            right = right[:, weights > _NEGLIGIBLE]
            _check_bond(right.shape[1], size)
            tensors.insert(0, right.conj().T.reshape(right.shape[1], 2, -1))
            rest = rest @ right
        return cls(tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    @cached_property
    def _transfers(self) -> list[np.ndarray]:
        """(left^2, 4, right^2) for each site."""
        return in_paulis(self.tensors) if self.tensors else []

    def all_values(self) -> np.ndarray:
        """(4^k,): the value of every string. The first site is the highest digit."""
        left, right = np.ones((1, 1)), np.ones((1, 1))
        for transfer in self._transfers[: len(self) // 2]:
            left = np.tensordot(left, transfer, 1).reshape(4 * len(left), -1)
        for transfer in reversed(self._transfers[len(self) // 2 :]):
            right = (transfer @ right).reshape(len(transfer), -1)
        return (left @ right).ravel()

    def values(self, factors: np.ndarray) -> np.ndarray:
        """The mean of each product of one-qubit operators (products, k, 4), given in I, X, Y, Z."""
        parts = [contract(self._transfers, factors[block]) for block in self._blocks(len(factors))]
        return np.concatenate([np.zeros(0), *parts])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Letters (count, k) drawn with the chances <P>^2 / 2^k, and their values."""
        letters, values = np.empty((count, len(self)), np.uint8), np.empty(count)
        for block in self._blocks(count):
            rows = np.arange(block.stop - block.start)
            left = np.ones((1, len(rows)))
            for site, transfer in enumerate(self._transfers):
                options = np.tensordot(transfer, left, (0, 0))
                chances = np.einsum("pbn,pbn->pn", options, options).cumsum(axis=0)
                chosen = (chances < rng.random(len(rows)) * chances[-1]).sum(axis=0)
                letters[block, site], left = chosen, options[chosen, :, rows].T
            values[block] = left[0]
        return letters, values

    def _blocks(self, count: int) -> list[slice]:
        return slices(count, 4 * max(map(len, self._transfers), default=1), 2**17)


def _check_bond(bond: int, num_qubits: int) -> None:
    if bond > (2 ** (num_qubits // 2) if num_qubits <= MAX_LISTED_QUBITS else MAX_SAMPLED_BOND):
        raise NotExact("the state is too entangled to draw its Pauli strings")
