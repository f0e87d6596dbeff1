"""What every kind of state gives: reduced states, purities, overlaps and shots."""

from __future__ import annotations

import copy
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import PAULIS, Record, arrays
from qmlcp.records.seeds import rounded_bytes
from qmlcp.records.subsystems import (
    Subsystem,
    Subsystems,
    hosts,
    mask_of,
    qubits_of,
    subsystem_masks,
    subsystem_qubits,
)
from qmlcp.states import kernels, matrix_products, paulis
from qmlcp.states.limits import MAX_MATRIX_QUBITS, MAX_ROTATED_QUBITS, NotExact, check_qubits
from qmlcp.states.matrix_products import Sites
from qmlcp.states.readout import rotations

if TYPE_CHECKING:
    import stim
    from qiskit.quantum_info import DensityMatrix, Statevector

# Up to this width the whole Pauli tensor costs less than any way around it.
_NARROW = 8


class State(ABC):
    """An exact state. ``as_target`` makes one; a new kind needs ``reduced`` and ``sample``.

    Attributes:
        num_qubits: N.
        pure: whether it is pure by its form, so that the whole of it is a vector.
        name: its circuit's or its file's name, or else its kind in words.
    """

    num_qubits: int
    pure: bool
    name: str

    @abstractmethod
    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        """The state of ``qubits``, of which ``qubits[k]`` becomes qubit k.

        It is a density matrix, but for the whole of a ``pure`` state, which is a vector.
        """

    @abstractmethod
    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        """Packed outcomes (settings * shots, words); ``axes`` are as for ``sampler.sample``."""

    @property
    def tableau(self) -> stim.Tableau | None:
        """A Clifford operation that makes it from |0...0>, if it is known as a stabilizer state."""
        return None

    @property
    def chain(self) -> list[int]:
        """The qubits, in the order along which its correlations are shortest."""
        return list(range(self.num_qubits))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of what defines it, in hexadecimal."""
        return hashlib.sha256(b"".join(map(rounded_bytes, self._defining()))).hexdigest()

    def named(self, name: str) -> Self:
        """The same state under another ``name``."""
        state = copy.copy(self)
        state.name = name
        return state

    def site_tensors(self, order: Sequence[int]) -> Sites:
        """It as in ``matrix_products``, with the qubit ``order[k]`` at site k.

        The sites hold amplitudes if it is ``pure``. Raises NotExact if their bonds are too large.
        """
        if not self.pure:
            raise NotExact("this mixed state is not known as a matrix product in that order")
        return matrix_products.from_vector(self.reduced(order))

    def has_reduced(self, width: int) -> bool:
        """Whether the state of ``width`` qubits is small enough to be held."""
        whole = self.pure and width == self.num_qubits
        return width <= (MAX_ROTATED_QUBITS if whole else MAX_MATRIX_QUBITS)

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        """Tr(rho P) for the 4^k Pauli strings on ``qubits``, in the order of ``paulis``."""
        check_qubits(len(qubits), MAX_MATRIX_QUBITS, "a density matrix")
        return paulis.pauli_tensor(self.reduced(qubits))

    def pauli_values(self, strings: np.ndarray) -> np.ndarray:
        """Tr(rho P) for each row of ``strings`` (rows, N), with 0, 1, 2, 3 for I, X, Y, Z."""
        if (tableau := self.tableau) is not None:
            import stim

            inverse = tableau.inverse()
            images = [inverse(stim.PauliString(row)) for row in strings.tolist()]
            return np.array([0.0 if p.pauli_indices("XY") else p.sign.real for p in images])
        if np.count_nonzero(strings, axis=1).max() > _NARROW:
            sites = matrix_products.in_paulis(self.site_tensors(self.chain))
            return matrix_products.contract(sites, np.eye(4)[strings[:, self.chain]])
        values = np.ones(len(strings))
        masks = [mask_of(np.flatnonzero(row).tolist()) for row in strings]
        acting = np.flatnonzero(strings.any(axis=1))
        for qubits, rows, _ in hosts([masks[i] for i in acting], _NARROW):
            indices = strings[acting[rows]][:, qubits] @ 4 ** np.arange(len(qubits))
            values[acting[rows]] = self.pauli_tensor(qubits)[indices]
        return values

    def probabilities(self, record: Record) -> np.ndarray:
        """(shots,): the probability of each of a record's shots, given its setting."""
        settings = record.local_settings("the probability of shots")
        if settings is None or record.num_qubits != self.num_qubits:
            raise InputError(f"the record must have {self.num_qubits} qubits, and its settings")
        everything, parts = range(self.num_qubits), []
        if self.num_qubits <= MAX_MATRIX_QUBITS:
            means = self.spin_means(everything)
            for block in arrays.slices(len(record), 2**self.num_qubits):
                paulis.walsh_rows(table := means(settings.axes[block]))
                part = record[block]
                parts.append(table[part.words[:, 0], np.repeat(range(len(part)), part.shots)])
            return np.concatenate(parts).clip(0) / 2**self.num_qubits
        sites, rows = self.site_tensors(self.chain), np.repeat(range(len(record)), record.shots)
        # What each qubit's bit contributes: a row of its unitary, or its effect's Pauli parts.
        factors = settings.unitaries
        if not self.pure:
            factors = np.einsum("sqba,pac,sqbc->sqbp", factors, PAULIS / 2, factors.conj()).real
        for block in arrays.slices(len(rows), 4 * self.num_qubits + max(map(len, sites))):
            bits = arrays.unpack(record.words[block], self.num_qubits)[:, self.chain]
            parts.append(
                matrix_products.contract(sites, factors[rows[block, None], self.chain, bits])
            )
        return abs(np.concatenate(parts)) ** 2 if self.pure else np.concatenate(parts).clip(0)

    def spin_means(self, qubits: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        """A map from axes (settings, k, 3) to each subset's mean spin product (2^k, settings)."""
        if not self.pure or len(qubits) < self.num_qubits:
            return paulis.spin_means(np.asarray(self.pauli_tensor(qubits), float))
        vector = self.reduced(qubits)

        def of_vector(axes: np.ndarray) -> np.ndarray:
            table = kernels.rotated_probabilities(vector, rotations(axes))
            paulis.walsh_rows(table)
            return table

        return of_vector

    def purity(self, subsystem: Subsystem = None) -> float:
        """Tr(rho_A^2) of the qubits in ``subsystem``, by default all."""
        qubits = sorted(subsystem_qubits(subsystem, self.num_qubits))
        return 1.0 if self.pure and len(qubits) == self.num_qubits else float(self._purity(qubits))

    def renyi_entropy(self, subsystem: Subsystem = None) -> float:
        """S2 = -log2 Tr(rho_A^2), in bits."""
        return 0.0 - math.log2(self.purity(subsystem))

    def purities(self, subsystems: Subsystems) -> np.ndarray:
        """Tr(rho_A^2) of "prefixes", "all" or a list of subsystems."""
        return self.mask_purities(subsystem_masks(subsystems, self.num_qubits))

    def mask_purities(self, masks: Sequence[int]) -> np.ndarray:
        """``purities`` for subsystems given as bit masks."""
        if len(masks) > 4 * self.num_qubits and self.num_qubits <= MAX_MATRIX_QUBITS:
            return self.subset_purities[list(masks)]
        return np.array([self.purity(qubits_of(mask)) for mask in masks])

    def overlap(self, other: State, subsystem: Subsystem = None) -> float:
        """Tr(rho_A sigma_A), by default of all the qubits."""
        qubits = subsystem_qubits(subsystem, len(self._shared_qubits(other)))
        vectors = self.pure and other.pure and len(qubits) == self.num_qubits
        if len(qubits) > (MAX_ROTATED_QUBITS if vectors else _NARROW):
            try:
                ours, theirs = self.site_tensors(self.chain), other.site_tensors(self.chain)
                return matrix_products.overlap(ours, theirs, [*map(self.chain.index, qubits)])
            except NotExact:
                if not vectors and len(qubits) > MAX_MATRIX_QUBITS:
                    raise
        if vectors:
            return abs(np.vdot(self.reduced(qubits), other.reduced(qubits))) ** 2
        return float(self.pauli_tensor(qubits) @ other.pauli_tensor(qubits)) / 2 ** len(qubits)

    def shrunk_purity(self, qubits: list[int], shrinks: np.ndarray) -> float:
        """The purity of rising ``qubits``, once each one's Bloch vector is shrunk."""
        purities = paulis.subset_purities(self.pauli_tensor(qubits))
        return paulis.after_shrink(purities, shrinks**2)[-1]

    @cached_property
    def subset_purities(self) -> np.ndarray:
        """(2^N,), the purity of every subsystem; qubit q is bit q of the index."""
        return self.subset_overlaps(self)

    def subset_overlaps(self, other: State) -> np.ndarray:
        """(2^N,), Tr(rho_A sigma_A) for every subsystem A."""
        everything = self._shared_qubits(other)
        ours = self.pauli_tensor(everything)
        theirs = ours if other is self else other.pauli_tensor(everything)
        return paulis.subset_overlaps(ours, theirs)

    def prefix_overlaps(self, other: State) -> np.ndarray:
        """(N,), Tr(rho_A sigma_A) for A = {0}, {0, 1}, ...; with itself, the purities."""
        overlaps = self.subset_purities if other is self else self.subset_overlaps(other)
        return overlaps[paulis.prefix_masks(self.num_qubits)]

    def to_qiskit(self) -> Statevector | DensityMatrix:
        """A Statevector if it is ``pure``, and otherwise a DensityMatrix."""
        from qiskit.quantum_info import DensityMatrix, Statevector

        return (Statevector if self.pure else DensityMatrix)(self.reduced(range(self.num_qubits)))

    def _purity(self, qubits: list[int]) -> float:
        """The purity of rising ``qubits``, which are not the whole of a pure state."""
        matrix = self.reduced(self._smaller_side(qubits))
        return np.vdot(matrix, matrix).real

    def _defining(self) -> list[np.ndarray]:
        everything = range(self.num_qubits)
        return [self.reduced(everything) if self.pure else self.pauli_tensor(everything)]

    def _smaller_side(self, qubits: list[int]) -> list[int]:
        """``qubits``, or the others if they are fewer and have the same purity."""
        rest = sorted(set(range(self.num_qubits)) - set(qubits))
        return min(qubits, rest, key=len) if self.pure else qubits

    def _shared_qubits(self, other: State) -> range:
        if other.num_qubits != self.num_qubits:
            raise InputError(f"the states have {self.num_qubits} and {other.num_qubits} qubits")
        return range(self.num_qubits)
