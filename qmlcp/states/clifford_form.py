"""A pure state as V C (core x |0...0>): one-qubit gates V, a Clifford circuit C, and a small core.

C only permutes Pauli strings and V only turns their axes, so the core alone decides what direct
fidelity estimation costs. A stabilizer state has no core, and each T gate adds at most one qubit.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import stim

from qmlcp.records import PAULIS, LocalSettings, Settings
from qmlcp.records.settings import AXIS_CHANGES
from qmlcp.records.target_settings import StringDistribution
from qmlcp.states.pauli_chains import MAX_LISTED_QUBITS, PauliChain
from qmlcp.states.stabilizer import null_space

NO_AXIS = 3
"""In place of 0, 1, 2 for X, Y, Z: an axis that is none of them."""

# An axis that is off by this much changes a mean by half its square.
_AXIS_TOLERANCE = 1e-4

_NUM_PILOT_STRINGS = 2048


@dataclass(frozen=True, eq=False)
class CliffordForm:
    """The state ``frame`` ``clifford`` (``core`` x |0...0>), with the core on the first qubits.

    Attributes:
        clifford: None if the core is the whole state.
        frame: (qubits, 2, 2), the last gate on each qubit, or None if there are none.
    """

    clifford: stim.Tableau | None
    core: PauliChain = field(default_factory=lambda: PauliChain([]))
    frame: np.ndarray | None = None

    @property
    def num_qubits(self) -> int:
        """N."""
        return len(self.core if self.clifford is None else self.clifford)

    @property
    def is_stabilizer(self) -> bool:
        """Whether it is a stabilizer state behind the frame."""
        return not len(self.core)

    @property
    def is_sampled(self) -> bool:
        """Whether the core has too many strings to list."""
        return len(self.core) > MAX_LISTED_QUBITS

    @property
    def is_connected(self) -> bool:
        """Whether a stabilizer state is entangled across every cut: whether its graph is whole."""
        from scipy.sparse.csgraph import connected_components

        assert self.clifford is not None
        edges = np.zeros((self.num_qubits, self.num_qubits), bool)
        for gate in self.clifford.to_circuit("graph_state"):
            if gate.name == "CZ":
                ends = [target.value for target in gate.targets_copy()]
                edges[ends[::2], ends[1::2]] = True
        return connected_components(edges, directed=False)[0] == 1

    @cached_property
    def generators(self) -> list[stim.PauliString]:
        """The stabilizers that the Clifford circuit makes of Z on each qubit outside the core."""
        if self.clifford is None:
            return []
        return [self.clifford.z_output(q) for q in range(len(self.core), self.num_qubits)]

    @cached_property
    def norm(self) -> float:
        """The sum of |<P>| / 2^N, which is 1 for a stabilizer state. A wide core's is estimated."""
        if not self.is_sampled:
            return float(self._sizes.sum())
        values = self.core.draw(_NUM_PILOT_STRINGS, np.random.default_rng(0))[1]
        return float(np.mean(1 / np.maximum(abs(values), 1e-100)))

    @cached_property
    def _sizes(self) -> np.ndarray:
        sizes = abs(self.core.all_values())
        return np.where(sizes > 1e-9, sizes, 0) / 2 ** len(self.core)

    def simplified(self) -> CliffordForm:
        """Without its core, if that is a stabilizer state."""
        if self.is_stabilizer:
            return self
        # So many random stabilizers generate all but once in 2^64 times.
        rng = np.random.default_rng(0)
        letters, values = self.core.draw(self.num_qubits + 64, rng)
        if abs(values).min() < 1 - 1e-9:
            return self
        letters, values = self._conjugated(self._padded(letters, rng), values)
        signed = [s * round(value) for s, value in zip(_strings(letters), values, strict=True)]
        clifford = stim.Tableau.from_stabilizers(signed, allow_redundant=True)
        return CliffordForm(clifford, frame=self.frame)

    def on_first(self, size: int) -> CliffordForm | None:
        """A stabilizer state without its other qubits, which must not be entangled with these."""
        if not self.is_stabilizer:
            return None
        # Each generator is a stabilizer of these qubits times one of the others, whose sign counts.
        simulator = stim.TableauSimulator()
        simulator.do_tableau(self.clifford, range(self.num_qubits))
        parts = [generator[:size] for generator in self.generators]
        signed = [part * simulator.peek_observable_expectation(part) for part in parts]
        clifford = stim.Tableau.from_stabilizers(signed, allow_redundant=True)
        return CliffordForm(clifford, frame=None if self.frame is None else self.frame[:size])

    def draw(
        self, count: int, pool: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, StringDistribution]:
        """Letters (count, N) drawn in proportion to |<P>|, their values, and that distribution.

        The identity is left out. A wide core resamples from ``pool`` strings drawn by <P>^2, which
        leaves a fidelity unbiased (Rubin's sampling importance resampling).
        """
        size, identity = len(self.core), 0.5**self.num_qubits
        if self.is_sampled:
            letters, values = self.core.draw(pool, rng)
            letters = self._padded(letters, rng)
            weights = letters.any(axis=1) / abs(values)
            rows = rng.choice(pool, count, p=weights / weights.sum())
            distribution = StringDistribution(weights.mean(), variance=1 / pool)
            return *self._conjugated(letters[rows], values[rows]), distribution
        letters = np.zeros((0, self.num_qubits), np.uint8)
        while len(letters) < count:
            numbers = rng.choice(4**size, count, p=self._sizes / self.norm)
            more = self._padded(numbers[:, None] >> 2 * np.arange(size)[::-1] & 3, rng)
            letters = np.concatenate([letters, more[more.any(axis=1)]])[:count]
        values = self.core.values(np.eye(4)[letters[:, :size]])
        distribution = StringDistribution(self.norm - identity, self._mean_weight / (1 - identity))
        return *self._conjugated(letters, values), distribution

    @property
    def _mean_weight(self) -> float:
        """A stabilizer acts on an entangled qubit 3 times in 4, and on any other 1 time in 2."""
        if not self.is_stabilizer:
            return 0.0
        letters = self._generator_letters
        entangled = ((letters > 0) & (letters != letters.max(axis=0))).any(axis=0)
        return float(np.where(entangled, 3 / 4, 1 / 2).sum())

    def settings(self, bases: np.ndarray, flips: np.ndarray) -> LocalSettings:
        """The settings that measure X, Y or Z behind the frame, and invert the ``flips``."""
        unitaries = AXIS_CHANGES[bases + 3 * flips]
        if self.frame is not None:
            unitaries = unitaries @ self.frame.conj().swapaxes(1, 2)
        return Settings.from_unitaries(unitaries)

    def bases(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of ``settings``, from their axes. An axis may be ``NO_AXIS``."""
        turned = self._behind_frame(axes)
        x, y, z = np.moveaxis(abs(turned) > _AXIS_TOLERANCE, -1, 0).view(np.uint8)
        return np.where(x + y + z == 1, y + 2 * z, NO_AXIS), turned @ np.ones(3) < 0

    def values(self, axes: np.ndarray, supports: np.ndarray) -> np.ndarray | None:
        """The mean product of the spins in each of ``supports``, measured along ``axes``.

        None if those are not Pauli strings behind the frame, as a Clifford circuit needs.
        """
        if self.clifford is None:
            inside = supports[..., None]
            return self.core.values(np.dstack([~inside, inside * self._behind_frame(axes)]))
        bases, flips = self.bases(axes)
        if (bases[supports] == NO_AXIS).any():
            return None
        signs = 1 - 2 * ((flips & supports).sum(axis=1) % 2)
        letters, signs = _conjugated(self.clifford.inverse(), (bases + 1) * supports, signs)
        core, rest = np.hsplit(letters, [len(self.core)])
        return signs * ((rest == 0) | (rest == 3)).all(axis=1) * self.core.values(np.eye(4)[core])

    def measured_by(self, basis: np.ndarray) -> list[int]:
        """Independent products of ``generators``, as bit masks, that one of ``bases`` measures."""
        letters = self._generator_letters
        # A product must commute with the axis of each qubit, and with X and Z where there is none.
        free = basis == NO_AXIS
        letters = np.hstack([letters, letters[:, free]])
        axes = np.r_[np.where(free, 1, basis + 1), np.full(free.sum(), 3)]
        clashes = np.packbits((letters > 0) & (letters != axes), axis=1)
        return null_space([int.from_bytes(row.tobytes()) for row in clashes])

    def checks(self, products: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The supports of products of ``generators``, and whether each has a minus sign."""
        chosen = [[mask >> q & 1 for q in range(self.num_qubits)] for mask in products]
        letters, signs = self._conjugated(3 * np.array(chosen, np.uint8), np.ones(len(products)))
        return letters > 0, signs < 0

    @cached_property
    def _generator_letters(self) -> np.ndarray:
        return _letters(self.generators)

    def _behind_frame(self, axes: np.ndarray) -> np.ndarray:
        if self.frame is None:
            return axes
        turned = self.frame[:, None] @ PAULIS[1:] @ self.frame[:, None].conj().swapaxes(2, 3)
        rotations = np.einsum("aij,qbji->qab", PAULIS[1:], turned).real / 2
        return (axes.swapaxes(0, 1) @ rotations).swapaxes(0, 1)

    def _padded(self, letters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The core's strings, with I or Z at random on the other qubits."""
        shape = len(letters), self.num_qubits - len(self.core)
        return np.hstack(
            [letters.astype(np.uint8), 3 * rng.integers(2, size=shape, dtype=np.uint8)]
        )

    def _conjugated(self, letters: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.clifford is None:
            return letters, values
        return _conjugated(self.clifford, letters, values)


def _conjugated(
    clifford: stim.Tableau, letters: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The letters of each C P C^dagger, and the values with its sign."""
    images = [*map(clifford, _strings(letters))]
    return _letters(images), values * [image.sign.real for image in images]


def _strings(letters: np.ndarray) -> list[stim.PauliString]:
    flips = (letters == 1) | (letters == 2)
    xs, zs = (np.packbits(bits, axis=1, bitorder="little") for bits in (flips, letters > 1))
    size = letters.shape[1]
    return [
        stim.PauliString.from_numpy(xs=x, zs=z, num_qubits=size)
        for x, z in zip(xs, zs, strict=True)
    ]


def _letters(strings: list[stim.PauliString]) -> np.ndarray:
    packed = np.array([string.to_numpy(bit_packed=True) for string in strings])
    bits = np.unpackbits(packed, axis=2, count=len(strings[0]), bitorder="little")
    return bits[:, 0] ^ 3 * bits[:, 1]
