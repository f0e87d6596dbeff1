"""Pauli bases taken as they are: each string is the mean of all the shots that measure it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qmlcp.estimators import kernels
from qmlcp.estimators.readout import Spins, spin_matrices
from qmlcp.records import LocalSettings, Record
from qmlcp.records.arrays import slices
from qmlcp.states.kernels import apply_local

MAX_POOLED_QUBITS = 12
"""The widest subsystem whose 4^k strings are counted."""


class BasisBlock(NamedTuple):
    """Some of the distinct bases. Row A of a table belongs to the string on the subset A.

    Attributes:
        strings: (2^k, bases), the place of that string in a Pauli tensor.
        signs: (2^k, bases), the sign with which the basis measures it.
        shots: the rows of ``PooledBases.outcomes`` that belong to these bases.
        owners: for each of those shots, the column of its basis.
    """

    bases: slice
    strings: np.ndarray
    signs: np.ndarray
    shots: slice
    owners: np.ndarray


class PooledBases:
    """A record's shots on some qubits, with equal bases put together.

    Attributes:
        axes: (bases, k, 3), the distinct bases on those qubits, and ``shots`` the shots of each.
        labels: which of them each of the record's settings is.
        rows: the record's row of each of ``outcomes``.
    """

    def __init__(self, record: Record, qubits: Sequence[int]) -> None:
        assert isinstance(record.settings, LocalSettings) and record.settings.codes is not None
        self.qubits, codes = qubits, record.settings.codes[:, list(qubits)]
        numbers = codes @ 6 ** np.arange(len(qubits))
        _, first, self.labels = np.unique(numbers, return_index=True, return_inverse=True)
        self._codes = codes[first]
        self.axes = record.settings.axes_on(qubits, first)
        self.rows = record.shot_rows(np.argsort(self.labels, kind="stable"))
        self.outcomes = kernels.gather(record.words, np.array(qubits))[self.rows].view(np.int64)
        self.shots = np.bincount(self.labels, record.shots).astype(int)
        self._offsets = np.r_[0, self.shots.cumsum()]

    @cached_property
    def counts(self) -> np.ndarray:
        """(4^k,): the number of shots that measure each string."""
        counts = np.zeros(4 ** len(self.qubits), np.int32)
        for block in self.blocks():
            shots = np.broadcast_to(self.shots[block.bases].astype(np.int32), block.strings.shape)
            np.add.at(counts, block.strings.ravel(), shots.ravel())
        return counts

    @property
    def coverage(self) -> float:
        """The share of the 3^k bases that occur."""
        numbers = self._codes % 3 @ 3 ** np.arange(len(self.qubits))
        return len(np.unique(numbers)) / 3 ** len(self.qubits)

    def blocks(self, depth: int = 1) -> Iterator[BasisBlock]:
        """Blocks whose tables, ``depth`` times over, stay in the processor's cache."""
        size = 1 << len(self.qubits)
        for bases in slices(len(self.shots), depth * size, kernels.CACHED_ENTRIES):
            codes = self._codes[bases].T.astype(np.int64)
            strings, signs = (
                np.zeros((size, codes.shape[1]), np.int64),
                np.ones((size, codes.shape[1])),
            )
            for q, code in enumerate(codes):
                np.add(strings[: 1 << q], code % 3 + 1 << 2 * q, out=strings[1 << q : 2 << q])
                np.multiply(signs[: 1 << q], 1 - code // 3 * 2, out=signs[1 << q : 2 << q])
            shots = slice(self._offsets[bases.start], self._offsets[bases.stop])
            owners = np.repeat(np.arange(codes.shape[1]), self.shots[bases])
            yield BasisBlock(bases, strings, signs, shots, owners)

    def means(self, block: BasisBlock, spins: Spins) -> np.ndarray:
        """(2^k, bases): each basis's mean product of spins on each subset."""
        offsets = self._offsets[block.bases.start : block.bases.stop + 1]
        table = kernels.frequencies(self.outcomes.view(np.uint64), offsets, len(block.strings))
        apply_local(table, spin_matrices(spins, self.qubits))
        return table

    def shot_values(self, block: BasisBlock, weights: np.ndarray, spins: Spins) -> np.ndarray:
        """(2^k, bases): for each outcome, its products of spins summed with ``weights``."""
        table = weights.copy()
        apply_local(table, np.ascontiguousarray(spin_matrices(spins, self.qubits).swapaxes(1, 2)))
        return table

    def batch_tensors(self, batches: np.ndarray, number: int, spins: Spins) -> np.ndarray:
        """(number, 4^k): Pauli tensors that serve as the means of equal, independent batches.

        ``batches`` deals out the record's shots. A string's shots need not fall evenly among them,
        so each batch's deviation from the pooled mean is scaled to make the deviations' scatter an
        unbiased estimate of that mean's variance. Products of distinct batches are then unbiased.
        """
        sums, shots = np.zeros((2, 4 ** len(self.qubits), number))
        batches, matrices = batches[self.rows], spin_matrices(spins, self.qubits)
        for block in self.blocks(number):
            size, count = block.strings.shape
            cells = (self.outcomes[block.shots] * count + block.owners) * number
            table = np.bincount(cells + batches[block.shots], minlength=size * count * number)
            table = table.reshape(size, -1).astype(float)
            apply_local(table, matrices)
            kernels.add_by_string(
                table.reshape(size, count, number), block.strings, block.signs, sums, shots
            )
        total = shots.sum(axis=1, keepdims=True)
        mean = sums.sum(axis=1, keepdims=True) / np.maximum(total, 1)
        pairs = total**2 - np.einsum("pg,pg->p", shots, shots)[:, None]
        shots *= mean
        sums -= shots
        sums *= np.sqrt(number * (number - 1) / np.maximum(pairs, 1))
        sums += mean
        return sums.T
