"""A circuit and its noise as a list of matrices, merged into one for each entangling block.

A matrix acts on amplitudes if ``size`` is 2. If it is 4 it acts on Pauli expectation values, as the
real transfer matrix R[P, Q] = Tr(P channel(Q)) / 2^k. As in Qiskit, a step's first qubit is the
lowest digit of the indices. A matrix that depends on the setting has a leading axis for them.
"""

from collections.abc import Sequence
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from qmlcp.records import PAULIS
from qmlcp.states.limits import MAX_CHANNEL_QUBITS, check_qubits

ZERO = {2: np.array([1, 0], complex), 4: np.array([1.0, 0, 0, 1])}
"""A qubit in |0>, by size."""

RESET = np.outer([1, 0, 0, 1], [1, 0, 0, 0])
"""The transfer matrix that leaves a qubit in |0>."""


class Process:
    """A fixed gate, which has a ``unitary``, or a channel, which has none."""

    def __init__(self, unitary: np.ndarray | None, transfer: np.ndarray | None = None) -> None:
        self.unitary = unitary
        self._transfer = transfer

    @cached_property
    def transfer(self) -> np.ndarray:
        """The Pauli transfer matrix."""
        if self._transfer is not None:
            return self._transfer
        assert self.unitary is not None
        paulis = _paulis(len(self.unitary).bit_length() - 1)
        images = (self.unitary @ paulis @ self.unitary.conj().T).reshape(len(paulis), -1)
        return (paulis.reshape(len(paulis), -1).conj() @ images.T).real / len(self.unitary)

    @cached_property
    def diagonal(self) -> bool:
        """Whether it is a gate that commutes with every Z."""
        return self.unitary is not None and np.count_nonzero(self.unitary) == np.count_nonzero(
            self.unitary.diagonal()
        )

    @property
    def resets(self) -> bool:
        """Whether it is the reset of one qubit."""
        return self.transfer.shape == RESET.shape and np.allclose(self.transfer, RESET, 0, 1e-9)


class Rotation(NamedTuple):
    """exp(-i angle sigma_axis / 2) on one qubit, with an angle for each setting."""

    axis: int
    angles: np.ndarray

    @property
    def unitary(self) -> np.ndarray:
        """(settings, 2, 2)."""
        half = self.angles[:, None, None] / 2
        return np.cos(half) * PAULIS[0] - 1j * np.sin(half) * PAULIS[self.axis]

    @property
    def transfer(self) -> np.ndarray:
        """(settings, 4, 4)."""
        a, b = self.axis % 3 + 1, (self.axis + 1) % 3 + 1
        matrices = np.tile(np.eye(4), (len(self.angles), 1, 1))
        matrices[:, a, a] = matrices[:, b, b] = np.cos(self.angles)
        matrices[:, b, a] = np.sin(self.angles)
        matrices[:, a, b] = -matrices[:, b, a]
        return matrices


class Step(NamedTuple):
    """What happens, and to which physical qubits."""

    action: Process | Rotation
    qubits: tuple[int, ...]


class GateBlock(NamedTuple):
    """A matrix, whose lowest digit belongs to the first of ``qubits``."""

    matrix: np.ndarray
    qubits: tuple[int, ...]


def is_unitary(steps: Sequence[Step]) -> bool:
    """Whether ``steps`` leave a pure state pure."""
    return not any(isinstance(action, Process) and action.unitary is None for action, _ in steps)


def light_cone(steps: Sequence[Step], qubits: Sequence[int]) -> tuple[list[Step], list[int]]:
    """The steps that can affect ``qubits``, and all the qubits involved, with ``qubits`` first.

    Diagonal gates commute, so a layer of them widens the cone by one bond, in whatever order.
    """
    involved, turned, kept = set(qubits), set(qubits), []
    for step in reversed(steps):
        diagonal = isinstance(step.action, Process) and step.action.diagonal
        if not (turned if diagonal else involved).isdisjoint(step.qubits):
            involved.update(step.qubits)
            turned.update(() if diagonal else step.qubits)
            kept.append(step)
    return kept[::-1], [*qubits, *sorted(involved.difference(qubits))]


def fused(steps: Sequence[Step], included: Sequence[int], size: int) -> list[GateBlock]:
    """Blocks with the effect of ``steps``, among which each qubit in ``included`` appears."""
    identity = np.eye(size)
    blocks: list[GateBlock] = []
    waiting: dict[int, np.ndarray] = {}
    last: dict[int, int] = {}

    def take_waiting(qubits: Sequence[int]) -> np.ndarray:
        return reduce(kron, [waiting.pop(qubit, identity) for qubit in reversed(qubits)])

    for action, qubits in steps:
        matrix = action.unitary if size == 2 else action.transfer
        assert matrix is not None
        if len(qubits) == 1:
            waiting[qubits[0]] = matrix @ waiting.get(qubits[0], identity)
            continue
        if not waiting.keys().isdisjoint(qubits):
            matrix = matrix @ take_waiting(qubits)
        i = last.get(qubits[0])
        if (
            i is None
            or len(blocks[i].qubits) != len(qubits)
            or any(last.get(q) != i for q in qubits)
        ):
            last |= dict.fromkeys(qubits, len(blocks))
            blocks.append(GateBlock(matrix, qubits))
        else:
            blocks[i] = GateBlock(matrix @ _reordered(blocks[i], qubits, size), qubits)
    for qubit in dict.fromkeys([*waiting, *included]):
        if qubit not in last:
            blocks.append(GateBlock(waiting.get(qubit, identity), (qubit,)))
        elif qubit in waiting:
            matrix, qubits = blocks[last[qubit]]
            factors = [waiting[q] if q == qubit else identity for q in reversed(qubits)]
            blocks[last[qubit]] = GateBlock(reduce(kron, factors) @ matrix, qubits)
    return blocks


def last_blocks(blocks: Sequence[GateBlock]) -> dict[int, int]:
    """For each qubit, the position of the last block that acts on it."""
    return {qubit: i for i, block in enumerate(blocks) for qubit in block.qubits}


def kron(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The Kronecker product of two matrices, or of each pair in two stacks of them."""
    product = a[..., :, None, :, None] * b[..., None, :, None, :]
    return product.reshape(*product.shape[:-4], a.shape[-2] * b.shape[-2], -1)


def kraus_operators(transfers: np.ndarray) -> np.ndarray:
    """(channels, d^2, d, d) from (channels, d^2, d^2), the likeliest first.

    They are the eigenvectors of each Choi matrix, scaled by the roots of its eigenvalues.
    """
    paulis = _paulis((transfers.shape[1].bit_length() - 1) // 2)
    size = paulis.shape[1]
    choi = np.einsum("cpq,pab,qji->caibj", transfers, paulis, paulis / size, optimize=True)
    values, vectors = np.linalg.eigh(choi.reshape(transfers.shape))
    scaled = vectors * np.sqrt(values.clip(0))[:, None]
    return scaled.swapaxes(1, 2)[:, ::-1].reshape(len(transfers), -1, size, size)


@cache
def _paulis(num_qubits: int) -> np.ndarray:
    check_qubits(num_qubits, MAX_CHANNEL_QUBITS, "a gate in a noisy circuit")
    return reduce(np.kron, [PAULIS] * num_qubits)


def _reordered(block: GateBlock, qubits: tuple[int, ...], size: int) -> np.ndarray:
    if block.qubits == qubits:
        return block.matrix
    rows = [1 + block.qubits[::-1].index(qubit) for qubit in reversed(qubits)]
    tensor = block.matrix.reshape(-1, *[size] * 2 * len(qubits))
    columns = [len(rows) + axis for axis in rows]
    return tensor.transpose(0, *rows, *columns).reshape(block.matrix.shape)
