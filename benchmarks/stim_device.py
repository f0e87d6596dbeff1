"""Wide Clifford circuits on noisy devices whose fidelity is known exactly, for the benchmarks.

Shots are bits (settings, shots, qubits). None of this uses
qmlcp's simulator.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import stim
from qiskit import QuantumCircuit

from qmlcp.records import LocalSettings

Rng = np.random.Generator


class Preparation:
    """Hadamard gates on the ``roots``, then one kind of two-qubit gate on each of the ``edges``."""

    def __init__(self, size: int, roots: Sequence[int], gate: str, edges: Sequence) -> None:
        self.size, self.roots, self.gate, self.edges = size, roots, gate, edges

    @classmethod
    def ghz(cls, size: int) -> "Preparation":
        return cls(size, [0], "cx", [(q, q + 1) for q in range(size - 1)])

    @classmethod
    def graph(cls, size: int, edges: Sequence) -> "Preparation":
        return cls(size, range(size), "cz", edges)

    @classmethod
    def cluster(cls, size: int) -> "Preparation":
        return cls.graph(size, [(q, q + 1) for p in (0, 1) for q in range(p, size - 1, 2)])

    @classmethod
    def heavy_hex(cls) -> "Preparation":
        """The 156 qubits of a Heron chip: 8 rows of 16, joined by 7 rows of 4."""
        edges = [(20 * row + q, 20 * row + q + 1) for row in range(8) for q in range(15)]
        for row, k in np.ndindex(7, 4):
            bridge, above = 20 * row + 16 + k, 20 * row + 4 * k + (1 if row % 2 else 3)
            edges += [(above, bridge), (bridge, above + 20)]
        return cls.graph(156, edges)

    @cached_property
    def circuit(self) -> QuantumCircuit:
        circuit = QuantumCircuit(self.size)
        for root in self.roots:
            circuit.h(root)
        for edge in self.edges:
            getattr(circuit, self.gate)(*edge)
        return circuit

    @cached_property
    def ideal(self) -> stim.Circuit:
        return self.depolarised(0)

    def depolarised(self, error: float) -> stim.Circuit:
        """With a random Pauli error after each two-qubit gate, at this chance."""
        noise = f"\nDEPOLARIZE2({error}) {{0}} {{1}}" if error else ""
        gates = [f"{self.gate.upper()} {{0}} {{1}}{noise}".format(*edge) for edge in self.edges]
        return stim.Circuit("\n".join([f"H {' '.join(map(str, self.roots))}", *gates]))

    def fidelity(self, noisy: stim.Circuit, num_shots: int = 10**6) -> float:
        """The share of shots in which undoing the ideal circuit leaves |0...0>."""
        circuit = noisy + self.ideal.inverse()
        circuit.append("M", range(self.size))
        shots = circuit.compile_sampler(seed=0).sample(num_shots, bit_packed=True)
        return float(np.mean(~shots.any(axis=1)))

    def shots(self, settings: LocalSettings, count: int, rng: Rng) -> np.ndarray:
        """The bits of the ideal state."""
        bits = np.empty((len(settings), count, self.size), bool)
        names = np.arange(self.size).astype(str).astype(object)
        for row, letters in enumerate(settings.codes % 3):
            x, y, every = (" ".join(on) for on in (names[letters == 0], names[letters == 1], names))
            circuit = self.ideal + stim.Circuit(f"H {x}\nH_YZ {y}\nM {every}")
            bits[row] = circuit.compile_sampler(seed=int(rng.integers(2**63))).sample(count)
        return bits ^ (settings.codes > 2)[:, None]


def with_pauli_errors(
    bits: np.ndarray, settings: LocalSettings, noisy: stim.Circuit, rng: Rng
) -> np.ndarray:
    """Ideal bits, flipped by the errors that the noisy circuit carries to its end."""
    frames = stim.FlipSimulator(
        batch_size=bits.shape[0] * bits.shape[1],
        num_qubits=bits.shape[2],
        disable_stabilizer_randomization=True,
        seed=int(rng.integers(2**63)),
    )
    frames.do(noisy)
    found = frames.to_numpy(transpose=True, output_xs=True, output_zs=True)[:2]
    x, z = (flips.reshape(bits.shape) for flips in found)
    letters = settings.codes[:, None] % 3
    return bits ^ (x & (letters != 0)) ^ (z & (letters != 2))


def with_damping(bits: np.ndarray, settings: LocalSettings, decay: float, rng: Rng) -> np.ndarray:
    """Ideal bits after amplitude damping of each qubit, which is exact on the outcomes."""
    codes, draws = settings.codes[:, None], rng.random(bits.shape, np.float32)
    decayed = (bits ^ (codes > 2)) & (draws < decay)
    return bits ^ np.where(codes % 3 == 2, decayed, draws < (1 - np.sqrt(1 - decay)) / 2)


def on_all(name: str, size: int) -> stim.Circuit:
    """One instruction on every qubit."""
    return stim.Circuit(f"{name} {' '.join(map(str, range(size)))}")


def parity_scan(size: int, phases: np.ndarray, in_z: int) -> np.ndarray:
    """Unitaries (settings, qubits, 2, 2): so many settings in Z, then each azimuth on all."""
    turns = [np.array([[1, z], [1, -z]]) / np.sqrt(2) for z in np.exp(-1j * phases)]
    return np.repeat(np.array([np.eye(2)] * in_z + turns)[:, None], size, axis=1)


def ghz_shots(
    settings: LocalSettings, count: int, rng: Rng, *, coherence: complex = 1, flip: float = 0
) -> np.ndarray:
    """Bits of a GHZ state with 2 <0...0|rho|1...1> = ``coherence``, after X errors on each qubit.

    Each setting has all its axes along +Z, or all on the equator.
    """
    axes, size = settings.axes[:, None], settings.shape[1]
    shape = len(settings), count, size
    flipped = rng.random(shape) < flip
    azimuths = np.arctan2(axes[..., 1], axes[..., 0])
    means = (coherence * np.exp(1j * np.where(flipped, -azimuths, azimuths).sum(axis=2))).real
    bits = rng.random(shape) < 0.5
    in_z = bits[..., :1] ^ flipped
    bits[..., 0] ^= np.logical_xor.reduce(bits, axis=2) ^ (rng.random(shape[:2]) > (1 + means) / 2)
    return np.where(axes[..., 2] > 0.5, in_z, bits)
