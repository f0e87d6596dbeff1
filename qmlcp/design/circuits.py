"""Layered circuits on a line, and the two kinds that a design mixes: scrambled, and pinned."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qmlcp.design.cliffords import RANDOM, WORDS
from qmlcp.design.gates import ISWAP, NATIVE_GATES, SWAP

GhzBlocks = tuple[tuple[int, ...], ...]
"""Disjoint groups of at least two qubits, each measured in its own GHZ basis."""

ONE_QUBIT = -1


class Layers:
    """Layers of I, SWAP and iSWAP on a line, between layers of one-qubit Cliffords.

    Attributes:
        gates: (layers, bonds), as in ``qmlcp.design.gates``.
        cliffords: (layers + 1, qubits), indices into ``WORDS`` or ``RANDOM``. Row t comes just
            before gate layer t, and row 0 is all random.
    """

    def __init__(self, gates: np.ndarray) -> None:
        self.gates = gates
        self.num_qubits = gates.shape[1] + 1
        self.cliffords = np.zeros((len(gates) + 1, self.num_qubits), np.uint8)
        self.cliffords[0] = RANDOM

    @property
    def num_slots(self) -> int:
        """How many Cliffords a setting draws."""
        return int(np.count_nonzero(self.cliffords == RANDOM))

    @property
    def native_gates(self) -> int:
        """How many CZ, CX or ECR gates a device spends on the circuit."""
        return int(NATIVE_GATES[self.gates].sum())

    @cached_property
    def steps(self) -> np.ndarray:
        """(steps, 3), in order: a gate, its first qubit, 0; or ``ONE_QUBIT``, a qubit, a Clifford.

        The Clifford of the n-th random slot is given as ``RANDOM + n``.
        """
        cliffords = self.cliffords.astype(np.int64)
        cliffords[cliffords == RANDOM] += np.arange(self.num_slots)
        steps = []
        for layer, row in enumerate(cliffords):
            steps += [(ONE_QUBIT, qubit, row[qubit]) for qubit in np.flatnonzero(row)]
            for gates in self.gates[layer : layer + 1]:
                steps += [(gates[bond], bond, 0) for bond in np.flatnonzero(gates)]
        return np.array(steps, np.int64)

    @property
    def fixed_steps(self) -> np.ndarray:
        """``steps`` without the slots."""
        return self.steps[self.steps[:, 2] < RANDOM]


class Circuit(Layers, ABC):
    """A circuit of a shadow design, whose slots are filled at random."""

    @abstractmethod
    def weights(self, supports: np.ndarray, error_rates: np.ndarray | None = None) -> np.ndarray:
        """For masks (supports, qubits): the chance w that a setting measures a Pauli string there.

        With an error rate for each bond, a setting counts only as far as the signal survives.
        """

    def _damping(self, error_rates: np.ndarray | None) -> np.ndarray:
        rates = np.zeros(self.num_qubits - 1) if error_rates is None else error_rates
        return native_damping(rates) ** NATIVE_GATES[self.gates]


class Scrambled(Circuit):
    """The circuits of Wu et al., with random Cliffords between all layers.

    Two random Cliffords in a row are one, so a qubit is redrawn only after an iSWAP.
    """

    def __init__(self, gates: np.ndarray) -> None:
        super().__init__(gates[gates.any(axis=1)])
        layers, bonds = np.nonzero(self.gates == ISWAP)
        self.cliffords[layers + 1, bonds] = self.cliffords[layers + 1, bonds + 1] = RANDOM

    def weights(self, supports: np.ndarray, error_rates: np.ndarray | None = None) -> np.ndarray:
        from qmlcp.design.weights import circuit_weight

        damping = self._damping(error_rates)
        return np.array([circuit_weight(self.gates, support, damping) for support in supports])


class _Move(NamedTuple):
    """A gate, with the qubits that it meets, each named by the place where it started."""

    layer: int
    bond: int
    gate: int
    mover: int
    other: int


class Pinned(Circuit):
    """One random layer, then a fixed measurement of each block in its GHZ basis.

    An iSWAP between fixed Cliffords is a CNOT and a SWAP. The two ends of a block walk inwards,
    each the control of a CNOT on the block's qubits that it passes, and SWAP past all others.
    Saved designs hold only the blocks, so this routing is a part of their format.
    """

    def __init__(self, blocks: Iterable[Sequence[int]], num_qubits: int) -> None:
        self.blocks: GhzBlocks = tuple(sorted(tuple(sorted(b)) for b in blocks if len(b) > 1))
        self._moves = _route(self.blocks, num_qubits)
        depth = self._moves[-1].layer + 1 if self._moves else 0
        super().__init__(np.zeros((depth, num_qubits - 1), np.uint8))
        self._block_of = {qubit: b for b, block in enumerate(self.blocks) for qubit in block}
        unmerged, heads = [len(block) - 1 for block in self.blocks], set()
        place = list(range(num_qubits))
        for layer, bond, gate, mover, other in self._moves:
            self.gates[layer, bond] = gate
            if gate == ISWAP:
                # A qubit that no iSWAP has met needs no turn: its random Clifford absorbs it.
                for qubit, word in (mover, "sdg"), (other, "h sdg"):
                    if qubit in heads:
                        self.cliffords[layer, place[qubit]] = WORDS.index(word)
                heads.add(mover)
                unmerged[self._block_of[mover]] -= 1
                # The target lands in the mover's place. After the last CNOT, the control turns too.
                turned = place[mover] if unmerged[self._block_of[mover]] else [bond, bond + 1]
                self.cliffords[layer + 1, turned] = WORDS.index("h")
            place[mover], place[other] = place[other], place[mover]

    def within(self, depth: int) -> Pinned:
        """This circuit, without as many of its widest late blocks as keep it from fitting."""
        circuit = self
        while len(circuit.gates) > depth:
            moves = (move for move in circuit._moves if move.layer >= depth)
            late = {circuit.blocks[circuit._block_of[move.mover]] for move in moves}
            widest = max(late, key=lambda block: (block[-1] - block[0], block))
            circuit = Pinned(set(circuit.blocks) - {widest}, self.num_qubits)
        return circuit

    def weights(self, supports: np.ndarray, error_rates: np.ndarray | None = None) -> np.ndarray:
        weights = 3.0 ** -supports.sum(axis=1)
        whole = []
        for block in self.blocks:
            counts = supports[:, block].sum(axis=1)
            whole.append(counts == len(block))
            weights *= ghz_strings(len(block), counts)
        if error_rates is None:
            return weights
        # On a whole block every gate is charged, though its one string of Zs misses a few.
        damping, carried = self._damping(error_rates), supports.T.copy()
        for layer, bond, gate, mover, other in self._moves:
            weights[carried[mover] | carried[other]] *= damping[layer, bond]
            if gate == ISWAP:
                carried[mover] = whole[self._block_of[mover]] | (carried[mover] ^ carried[other])
        return weights


def ghz_strings(size: int, counts: np.ndarray | int) -> np.ndarray:
    """How many stabilizers of a GHZ state of ``size`` qubits act on just ``counts`` chosen ones."""
    return np.where(counts == size, np.exp2(size - 1), 0) + (counts % 2 == 0)


def block_damping(block: Sequence[int], damping: np.ndarray) -> float:
    """What the gates of a block that is routed alone leave of a string on all of it.

    Each bond of its span has one gate, of two or three native ones with that bond's ``damping``.
    """
    meeting = (block[0] + block[-1]) // 2
    gates = np.full(block[-1] - block[0], SWAP)
    merges = [meeting, *(qubit - (qubit <= meeting) for qubit in block[1:-1])]
    gates[np.subtract(merges, block[0])] = ISWAP
    return float(np.prod(damping[block[0] : block[-1]] ** NATIVE_GATES[gates]))


def native_damping(error_rates: np.ndarray) -> np.ndarray:
    """The factor on a Pauli from a depolarising two-qubit gate of this average infidelity."""
    return np.maximum(1 - 4 / 3 * error_rates, 0)


def _route(blocks: GhzBlocks, num_qubits: int) -> list[_Move]:
    """Every gate brings the ends of a block closer, and none drives those of another apart."""
    at, place = list(range(num_qubits)), list(range(num_qubits))
    unfinished, moves, layer = [list(block) for block in blocks], [], 0
    while unfinished:
        heading = {live[end]: step for live in unfinished for end, step in ((0, 1), (-1, -1))}
        busy: set[int] = set()
        for live in sorted(unfinished, key=lambda live: place[live[0]] - place[live[-1]]):
            for mover in live[0], live[-1]:
                if mover in busy:
                    continue
                here, there = place[mover], place[mover] + heading[mover]
                if (other := at[there]) in busy or heading.get(other) == heading[mover]:
                    continue
                gate = ISWAP if other in live else SWAP
                moves.append(_Move(layer, min(here, there), gate, mover, other))
                if gate == ISWAP:
                    live.remove(other)
                busy |= {mover, other}
                at[here], at[there], place[mover], place[other] = other, mover, there, here
        unfinished, layer = [live for live in unfinished if len(live) > 1], layer + 1
    return moves
