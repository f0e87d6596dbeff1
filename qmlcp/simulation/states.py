"""The states that engines return."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache, reduce
from typing import TYPE_CHECKING, Self

import numpy as np

from qmlcp.errors import InputError
from qmlcp.records import Record, Seed, Subsystem, subsystem_qubits
from qmlcp.records.seeds import settings_and_shots
from qmlcp.simulation.engines import MAX_MATRIX_QUBITS
from qmlcp.simulation.quench import Quench
from qmlcp.states import paulis, sampler

if TYPE_CHECKING:
    from qiskit.quantum_info import DensityMatrix, Statevector


class State(ABC):
    """A state as a measurement sees it: every method includes the noise's measurement shrink.

    Attributes:
        time: in seconds.
        engine: the name of the engine that computed it.
        truncation_error: the weight that the ``mps`` engine has discarded so far; otherwise 0.
    """

    truncation_error = 0.0

    def __init__(self, quench: Quench, time: float, engine: str) -> None:
        self.num_qubits = quench.num_qubits
        self.time = float(time)
        self.engine = engine
        self._quench = quench
        self._shrink = quench.shrink

    def purity(self, subsystem: Subsystem = None) -> float:
        """Tr(rho_A^2) of the qubits in ``subsystem``, by default all."""
        return float(self._purity(sorted(subsystem_qubits(subsystem, self.num_qubits))))

    def renyi_entropy(self, subsystem: Subsystem = None) -> float:
        """S2 = -log2 Tr(rho_A^2), in bits."""
        return 0.0 - math.log2(self.purity(subsystem))

    def measure(
        self,
        *,
        num_settings: int | None = None,
        num_shots: int,
        ensemble: str | Record = "cue",
        seed: Seed = None,
    ) -> Record:
        """A randomized measurement with "cue" or "pauli" settings, or with those of a Record.

        One seed gives every state the same settings, and different states independent shots.
        """
        source = (self._quench.digest, self.engine, repr(self.time))
        settings, rng = settings_and_shots(ensemble, num_settings, self.num_qubits, seed, *source)
        words = self.sample(settings.axes, num_shots, rng)
        provenance = {
            "source": "simulation",
            "chain": type(self._quench.chain).__name__,
            "engine": self.engine,
            "time": self.time,
            "seed": seed if isinstance(seed, int | np.integer) else None,
        }
        shots = np.full(len(settings), num_shots)
        return Record.from_words(words, shots, self.num_qubits, settings, provenance=provenance)

    def sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        """Packed outcomes (settings * shots, words) along unit ``axes`` (settings, N, 3)."""
        return self._sample(axes * self._shrink[:, None], num_shots, rng)

    def before_readout(self) -> Self:
        """The same state without the measurement shrink."""
        state = copy.copy(self)
        state._shrink = np.ones(self.num_qubits)
        vars(state).pop("subset_purities", None)
        return state

    def to_qiskit(self) -> Statevector | DensityMatrix:
        """A Statevector if there is no noise, and otherwise a DensityMatrix."""
        from qiskit.quantum_info import DensityMatrix, Statevector

        if (self._shrink == 1).all():
            array = self._array()
            return Statevector(array) if array.ndim == 1 else DensityMatrix(array)
        return DensityMatrix(shrunk_matrix(_pauli_tensor(self), self._shrink))

    @cached_property
    def subset_purities(self) -> np.ndarray:
        """(2^N,), the purity of every subsystem; qubit q is bit q of the index."""
        return self.subset_overlaps(self)

    def subset_overlaps(self, other: State) -> np.ndarray:
        """(2^N,), Tr(rho_A sigma_A) for every subsystem A."""
        self._check_width(other)
        overlaps = paulis.subset_overlaps(_pauli_tensor(self), _pauli_tensor(other))
        return paulis.after_shrink(overlaps, self._shrink * other._shrink)

    def prefix_overlaps(self, other: State) -> np.ndarray:
        """(N,), Tr(rho_A sigma_A) for A = {0}, {0, 1}, ...; with itself, the purities."""
        self._check_width(other)
        if type(other) is type(self) and (self._shrink * other._shrink == 1).all():
            return self._prefix_overlaps(other)
        return State._prefix_overlaps(self, other)

    def __repr__(self) -> str:
        return f"<State: {self.num_qubits} qubits at {self.time:g} s, {self.engine} engine>"

    def _check_width(self, other: State) -> None:
        if other.num_qubits != self.num_qubits:
            raise InputError(f"the states have {self.num_qubits} and {other.num_qubits} qubits")

    def _prefix_overlaps(self, other: Self) -> np.ndarray:
        """Pure states have a cheaper route to this when there is no shrink."""
        overlaps = self.subset_purities if other is self else self.subset_overlaps(other)
        return overlaps[paulis.prefix_masks(self.num_qubits)]

    def _tensor_input(self) -> np.ndarray:
        return self._array()

    def _reduced_purity(self, matrix: np.ndarray, qubits: list[int]) -> float:
        """The purity of the density matrix of ``qubits``, after their shrink."""
        purities = paulis.subset_purities(paulis.pauli_tensor(matrix))
        return paulis.after_shrink(purities, self._shrink[qubits] ** 2)[-1]

    @abstractmethod
    def _array(self) -> np.ndarray:
        """The vector or the density matrix, before the shrink."""

    @abstractmethod
    def _purity(self, qubits: list[int]) -> float: ...

    @abstractmethod
    def _sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray: ...


class VectorState(State):
    """A pure state, stored as its ``amplitudes`` on the basis states ``where``."""

    def __init__(
        self,
        quench: Quench,
        time: float,
        engine: str,
        amplitudes: np.ndarray,
        where: np.ndarray | slice = slice(None),
    ) -> None:
        super().__init__(quench, time, engine)
        self._amplitudes, self._where = amplitudes, where

    def _array(self) -> np.ndarray:
        vector = np.zeros(2**self.num_qubits, complex)
        vector[self._where] = self._amplitudes
        return vector

    def _purity(self, qubits: list[int]) -> float:
        if (self._shrink[qubits] != 1).any():
            check_qubits(len(qubits), MAX_MATRIX_QUBITS, "a purity with measurement_shrink")
            return self._reduced_purity(paulis.reduced_state(self._array(), qubits), qubits)
        rest = sorted(set(range(self.num_qubits)) - set(qubits))
        matrix = paulis.reduced_state(self._array(), min(qubits, rest, key=len))
        return np.vdot(matrix, matrix).real / matrix.trace().real ** 2

    def _prefix_overlaps(self, other: Self) -> np.ndarray:
        vectors, overlaps = (self._array(), other._array()), []
        for size in range(1, self.num_qubits + 1):
            a, b = (vector.reshape(-1, 2**size) for vector in vectors)
            if 2 * size <= self.num_qubits:
                overlaps.append(np.vdot(a.T @ a.conj(), b.T @ b.conj()).real)
            else:
                overlaps.append(np.linalg.norm(a @ b.conj().T) ** 2)
        return np.array(overlaps)

    def _sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        return sampler.sample(self._array(), axes, num_shots, rng)


class MixedState(State):
    """A density matrix, which ``expand`` gives as Re(rho) + Im(rho) from the engine's own form."""

    def __init__(
        self, quench: Quench, time: float, engine: str, expand: Callable[[], np.ndarray]
    ) -> None:
        super().__init__(quench, time, engine)
        self._expand = expand

    def _tensor_input(self) -> np.ndarray:
        return self._expand()

    def _array(self) -> np.ndarray:
        matrix = self._expand().astype(float)
        return (matrix + matrix.T + 1j * (matrix - matrix.T)) / (2 * matrix.trace())

    def _purity(self, qubits: list[int]) -> float:
        return self.subset_purities[sum(1 << qubit for qubit in qubits)]

    def _sample(self, axes: np.ndarray, num_shots: int, rng: np.random.Generator) -> np.ndarray:
        return sampler.sample_tensor(_pauli_tensor(self), axes, num_shots, rng)


# Purities, overlaps and shots all start from the tensor, which is too large to keep for every
# state of a long list.
@lru_cache(maxsize=2)
def _pauli_tensor(state: State) -> np.ndarray:
    check_qubits(state.num_qubits, MAX_MATRIX_QUBITS, "a density matrix")
    tensor = paulis.pauli_tensor(state._tensor_input())
    tensor /= tensor[0]
    return tensor


def shrunk_matrix(tensor: np.ndarray, shrinks: np.ndarray) -> np.ndarray:
    """The density matrix of a Pauli tensor, after each qubit's Bloch vector is shrunk."""
    factors = [np.array([1, shrink, shrink, shrink]) for shrink in shrinks[::-1]]
    return paulis.density_matrix(tensor * reduce(np.kron, factors))


def check_qubits(num_qubits: int, limit: int, what: str) -> None:
    """Refuse what would grow exponentially past ``limit`` qubits."""
    if num_qubits > limit:
        raise InputError(f"{what} is limited to {limit} qubits, got {num_qubits}; use fewer")
