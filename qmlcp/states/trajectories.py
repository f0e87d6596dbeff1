"""Exact, independent shots of a noisy circuit, each from a quantum trajectory of its own.

After each gate a shot takes the Kraus operator K_k with probability |K_k psi|^2. Shots that have
so far drawn the same operators have the same state, so they share its vector until they part. That
is only bookkeeping: no shot's draw depends on another's.

Nearly always the operator is K_0. Whatever the state, the others together have at most the
probability q = |1 - K_0^dagger K_0|. So a shot needs looking at only with probability q, and then
takes K_k with probability |K_k psi|^2 / q. This is thinning (Lewis and Shedler, 1979).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from qmlcp.progress import PartDone
from qmlcp.states import readout, sampler
from qmlcp.states.paulis import by_qubits
from qmlcp.states.steps import GateBlock, kraus_operators
from qmlcp.states.tiles import TiledGates


class Trajectories:
    """Those of two-qubit ``blocks`` of transfer matrices, from |0...0> along ``chain``."""

    def __init__(self, blocks: Sequence[GateBlock], chain: Sequence[int]) -> None:
        self._num_qubits = len(chain)
        self._gates = TiledGates([block.qubits for block in blocks], chain, 2)
        self._blocks = [blocks[i] for i in self._gates.order]
        kraus = kraus_operators(np.array([block.matrix for block in self._blocks]))
        # As real matrices, which act on the real parts and then the imaginary ones.
        self._kraus = np.block([[kraus.real, -kraus.imag], [kraus.imag, kraus.real]])
        self._effects = self._kraus.swapaxes(2, 3) @ self._kraus
        self._bounds = (1 - np.linalg.eigvalsh(self._effects[:, 0])[:, 0]).clip(0, 1 - 1e-12)
        self._hazards = np.r_[0, -np.log1p(-self._bounds).cumsum()]

    def expected_work(self, total_shots: int) -> tuple[float, float]:
        """Roughly how many gates so many shots apply, and at how many they are looked at."""
        hazards = self._hazards[1:]
        # Shots with one error share the few ways of having one. Those with more are each alone.
        once = np.minimum(total_shots * hazards * np.exp(-hazards), 15 * np.arange(len(hazards)))
        vectors = 1 + once + total_shots * (1 - (1 + hazards) * np.exp(-hazards))
        return vectors.sum(), vectors[-1] + vectors @ self._bounds

    def sample(
        self, measurements: np.ndarray, num_shots: int, rng: np.random.Generator, report: PartDone
    ) -> np.ndarray:
        """``sampler.sample`` for the first qubits. Any others are measured too, and forgotten."""
        words = sampler.empty_words(len(measurements), num_shots, 1)
        bias, axes = readout.bias_and_axes(measurements)
        padded = np.pad(axes, [(0, 0), (0, self._num_qubits - axes.shape[1]), (0, 0)])
        unitaries = readout.rotations(padded).astype(np.complex64)
        # The trajectories come in an order that depends on their errors, so shots are dealt out.
        shots, done, flat = rng.permutation(words.size), 0, words.reshape(-1)
        for vector, count in self._ends(words.size, rng):
            own = np.sort(shots[done : done + count])
            settings, counts = np.unique(own // num_shots, return_counts=True)
            outcomes = np.empty(count, np.uint64)
            rows = np.split(outcomes, counts.cumsum()[:-1])
            sampler.draw_rotated(vector.reshape(2, -1), unitaries[settings], rows, rng)
            flat[own], done = outcomes % (1 << axes.shape[1]), done + count
            report(done / words.size)
        readout.misread(words, bias, axes, rng)
        return words.reshape(-1, 1)

    def _ends(self, count: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, int]]:
        """The vector at the end of each trajectory, and how many of ``count`` shots follow it."""
        matrices, hazards = self._kraus[:, 0].astype(np.float32), self._hazards
        # Each branch has a vector, whether others still need it, its last gate and that gate's
        # operator, which is yet to be applied, and its shots.
        branches = [(self._gates.blank(), False, -1, matrices[0], count)]
        while branches:
            vector, shared, last, operator, count = branches.pop()
            vector = vector.copy() if shared else vector
            point = hazards[last + 1] + rng.exponential() / count
            start, stop = max(last, 0), int(hazards.searchsorted(point, "right")) - 1
            matrices[start] = operator
            self._gates.apply(vector, matrices, start, stop)
            matrices[start] = self._kraus[start, 0]
            if stop == len(matrices):
                yield vector, count
                continue
            # One shot is due at this point, and each other one may be before the gate ends.
            due = 1 + rng.binomial(count - 1, -np.expm1(point - hazards[stop + 1]))
            rows = by_qubits(vector, [*self._blocks[stop].qubits, self._num_qubits], 2)
            weights = np.tensordot(self._effects[stop], rows @ rows.T).clip(0)
            chances = weights[1:] / max(self._bounds[stop] * weights.sum(), weights[1:].sum())
            errors = rng.multinomial(due, [*chances, 0])[:-1]
            counts = [count - errors.sum(), *errors]
            for place, k in enumerate(np.flatnonzero(counts)):
                operator = self._kraus[stop, k] / np.sqrt(weights[k])
                branches.append((vector, place > 0, stop, operator, counts[k]))
