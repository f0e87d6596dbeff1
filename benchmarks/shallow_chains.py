"""Shallow circuits with noise after each two-qubit gate. Their states are exact at any width."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.quantum_info import Kraus, pauli_basis

from qmlcp.records import LocalSettings, Record
from qmlcp.states.state import State


@dataclass(frozen=True)
class Noise:
    """What goes wrong in a circuit.

    Attributes:
        pauli: the chance of a random Pauli error after each two-qubit gate.
        damping: the chance that each of that gate's qubits then decays.
        over: the share by which every rotation overshoots.
        bad: other values of ``pauli``, for some pairs.
    """

    pauli: float = 0.0
    damping: float = 0.0
    over: float = 0.0
    bad: dict[tuple[int, int], float] = field(default_factory=dict)

    def follow(self, circuit: QuantumCircuit, pair: tuple[int, int]) -> None:
        if chance := self.bad.get(pair, self.pauli):
            weights = np.sqrt([1 - chance, *[chance / 15] * 15])[:, None, None]
            circuit.append(Kraus([*(weights * pauli_basis(2).to_matrix(array=True))]), pair)
        if self.damping:
            kept, lost = np.diag([1, (1 - self.damping) ** 0.5]), np.diag([self.damping**0.5], 1)
            for qubit in pair:
                circuit.append(Kraus([kept, lost]), [qubit])


IDEAL = Noise()


def bonds(chain: Sequence[int]) -> list[tuple[int, int]]:
    """The even bonds, then the odd ones."""
    return [(chain[i], chain[i + 1]) for first in (0, 1) for i in range(first, len(chain) - 1, 2)]


def kicked_ising(
    pairs: Sequence[tuple[int, int]], steps: int, noise: Noise = IDEAL
) -> QuantumCircuit:
    """Each step is Ry(pi/4) on every qubit, then Rzz(-pi/2) on every pair."""
    circuit = QuantumCircuit(int(np.max(pairs)) + 1, name="kicked Ising")
    for _ in range(steps):
        circuit.ry(np.pi / 4 * (1 + noise.over), circuit.qubits)
        for pair in pairs:
            circuit.rzz(-np.pi / 2 * (1 + noise.over), *pair)
            noise.follow(circuit, pair)
    return circuit


def graph_state(pairs: Sequence[tuple[int, int]], noise: Noise = IDEAL) -> QuantumCircuit:
    """H on every qubit, then CZ on every pair. On a chain that is the cluster state."""
    circuit = QuantumCircuit(int(np.max(pairs)) + 1, name="graph state")
    circuit.h(circuit.qubits)
    for pair in pairs:
        circuit.cz(*pair)
        noise.follow(circuit, pair)
    return circuit


def ghz_state(size: int) -> QuantumCircuit:
    circuit = QuantumCircuit(size, name="GHZ")
    circuit.h(0)
    circuit.cx(range(size - 1), range(1, size))
    return circuit


def overturned(axes: np.ndarray, factor: ArrayLike) -> np.ndarray:
    """The axes that pulses reach if they turn ``factor`` times as far from Z as they should."""
    if np.all(np.equal(factor, 1)):
        return axes
    x, y, z = np.moveaxis(axes, -1, 0)
    polar, azimuth = factor * np.arccos(z.clip(-1, 1)), np.arctan2(y, x)
    across = np.sin(polar)
    return np.stack([across * np.cos(azimuth), across * np.sin(azimuth), np.cos(polar)], -1)


def measured(
    state: State, settings: LocalSettings, count: int, rng: np.random.Generator, pulses: float = 1
) -> Record:
    """So many shots in each setting, from pulses that turn ``pulses`` times as far as recorded."""
    words = state.sample(overturned(settings.axes, pulses), count, rng)
    return Record.from_words(words, np.full(len(settings), count), state.num_qubits, settings)


def mixed(first: Record, second: Record, share: float, rng: np.random.Generator) -> Record:
    """The shots of ``first``, with that share of them taken from ``second``."""
    words = np.where(rng.random((first.total_shots, 1)) < share, second.words, first.words)
    return Record.from_words(words, first.shots, first.num_qubits, first.settings)


def tiled_bases(size: int, period: int) -> np.ndarray:
    """(3^period, size): bases that show every pattern on each stretch of ``period`` qubits."""
    patterns = np.indices([3] * period).reshape(period, -1).T
    return patterns[:, np.arange(size) % period]
