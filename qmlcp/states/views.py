"""States that are another one, seen on some of its qubits or through a noisy measurement."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Self

import numpy as np
import stim

from qmlcp.records import Subsystem, arrays, subsystem_qubits
from qmlcp.records.subsystems import mask_of
from qmlcp.states import matrix_products, paulis
from qmlcp.states.matrix_products import Sites, in_paulis
from qmlcp.states.state import State


class ChosenQubits(State):
    """The state of some of the qubits of ``whole``, of which ``qubits[k]`` becomes qubit k."""

    def __init__(self, whole: State, qubits: Sequence[int]) -> None:
        self.num_qubits = len(qubits)
        self.pure = whole.pure and len(qubits) == whole.num_qubits
        self.whole, self.qubits, self.name = whole, list(qubits), whole.name

    @cached_property
    def tableau(self) -> stim.Tableau | None:
        if not self.pure or self.whole.tableau is None:
            return None
        tableau = stim.Tableau(self.num_qubits)
        tableau.append(self.whole.tableau, np.argsort(self.qubits).tolist())
        return tableau

    @cached_property
    def chain(self) -> list[int]:
        return [self.qubits.index(qubit) for qubit in self.whole.chain if qubit in self.qubits]

    @cached_property
    def digest(self) -> str:
        return self.whole.digest

    def site_tensors(self, order: Sequence[int]) -> Sites:
        everything, others = matrix_products.among(self._in_whole(order), self.whole.chain)
        sites = self.whole.site_tensors(everything)
        return matrix_products.without(in_paulis(sites), others) if others else sites

    def has_reduced(self, width: int) -> bool:
        return self.whole.has_reduced(width)

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        return self.whole.reduced(self._in_whole(qubits))

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        return self.whole.pauli_tensor(self._in_whole(qubits))

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        # Measuring the other qubits in any way, and forgetting the outcome, traces them out.
        padded = np.repeat(axes[:, :1], self.whole.num_qubits, axis=1)
        padded[:, self.qubits] = axes
        words = self.whole.sample(padded, num_shots, rng)
        return arrays.pack(arrays.unpack(words, self.whole.num_qubits)[:, self.qubits])

    def _purity(self, qubits: list[int]) -> float:
        return self.whole.purity(self._in_whole(qubits))

    def _in_whole(self, qubits: Sequence[int]) -> list[int]:
        return [self.qubits[qubit] for qubit in qubits]


def chosen(whole: State, qubits: Sequence[int]) -> State:
    """``ChosenQubits``, or ``whole`` itself if they are all of it, in order."""
    return whole if list(qubits) == [*range(whole.num_qubits)] else ChosenQubits(whole, qubits)


class ShrunkState(State):
    """A state as a measurement sees it, which shortens the Bloch vector of q by ``shrink[q]``.

    ``expand`` gives the state before that, so a long list of them can stay in a compact form.
    """

    name = "a simulated state"

    def __init__(self, expand: Callable[[], State], shrink: np.ndarray, pure: bool) -> None:
        self.num_qubits = len(shrink)
        self.pure = pure and bool((shrink == 1).all())
        self.shrink = shrink
        self._expand, self._pure_before = expand, pure

    @property
    def prepared(self) -> State:
        """The state before the shrink, in the form in which it is held."""
        return _expanded(self._expand)

    def before_readout(self) -> Self:
        """The same state without the measurement shrink."""
        state = copy.copy(self)
        state.shrink, state.pure = np.ones(self.num_qubits), self._pure_before
        for cached in "subset_purities", "digest":
            vars(state).pop(cached, None)
        return state

    def site_tensors(self, order: Sequence[int]) -> Sites:
        sites = self.prepared.site_tensors(order)
        if self.pure:
            return sites
        factors = [np.array([1, *[self.shrink[qubit]] * 3])[:, None] for qubit in order]
        return list(map(np.multiply, in_paulis(sites), factors))

    def has_reduced(self, width: int) -> bool:
        return super().has_reduced(width) and self.prepared.has_reduced(width)

    def reduced(self, qubits: Sequence[int]) -> np.ndarray:
        if self.pure:
            return self.prepared.reduced(qubits)
        return paulis.density_matrix(self.pauli_tensor(qubits))

    def reduced_state(self, subsystem: Subsystem) -> np.ndarray:
        """The density matrix of a few qubits, in rising order."""
        qubits = sorted(subsystem_qubits(subsystem, self.num_qubits))
        return paulis.density_matrix(self.pauli_tensor(qubits))

    def pauli_tensor(self, qubits: Sequence[int]) -> np.ndarray:
        factors = [np.array([1, *[self.shrink[qubit]] * 3]) for qubit in reversed(qubits)]
        return self.prepared.pauli_tensor(qubits) * reduce(np.kron, factors)

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        """Packed outcomes (settings * shots, words) along unit ``axes`` (settings, N, 3)."""
        return self.prepared.sample(axes * self.shrink[:, None], num_shots, rng)

    def subset_overlaps(self, other: State) -> np.ndarray:
        self._shared_qubits(other)
        if not isinstance(other, ShrunkState):
            return super().subset_overlaps(other)
        overlaps = self.prepared.subset_overlaps(other.prepared)
        return paulis.after_shrink(overlaps, self.shrink * other.shrink)

    def prefix_overlaps(self, other: State) -> np.ndarray:
        if self.pure and other.pure and isinstance(other, ShrunkState):
            return self.prepared.prefix_overlaps(other.prepared)
        return super().prefix_overlaps(other)

    def _purity(self, qubits: list[int]) -> float:
        if not self._pure_before:
            return self.subset_purities[mask_of(qubits)]
        if (self.shrink[qubits] == 1).all():
            return self.prepared.purity(qubits)
        return self.prepared.shrunk_purity(qubits, self.shrink[qubits])


# Two are enough for an overlap, and all those of a long list would not fit in memory.
@lru_cache(maxsize=2)
def _expanded(expand: Callable[[], State]) -> State:
    return expand()
