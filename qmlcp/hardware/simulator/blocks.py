"""Gates and noise, merged into one matrix for each entangling block.

A matrix acts on amplitudes if ``size`` is 2, and on Pauli expectation values if it is 4.
One that depends on the setting has a leading axis for the settings.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from qmlcp.hardware.simulator.steps import Step, kron


class Block(NamedTuple):
    """A matrix, whose lowest digit belongs to the first of ``qubits``."""

    matrix: np.ndarray
    qubits: tuple[int, ...]


def fused(steps: Sequence[Step], included: Sequence[int], size: int) -> list[Block]:
    """Blocks with the effect of ``steps``, among which each qubit in ``included`` appears."""
    identity = np.eye(size)
    blocks: list[Block] = []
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
            blocks.append(Block(matrix, qubits))
        else:
            blocks[i] = Block(matrix @ _reordered(blocks[i], qubits, size), qubits)
    for qubit in dict.fromkeys([*waiting, *included]):
        if qubit not in last:
            blocks.append(Block(waiting.get(qubit, identity), (qubit,)))
        elif qubit in waiting:
            matrix, qubits = blocks[last[qubit]]
            factors = [waiting[q] if q == qubit else identity for q in reversed(qubits)]
            blocks[last[qubit]] = Block(reduce(kron, factors) @ matrix, qubits)
    return blocks


def last_blocks(blocks: Sequence[Block]) -> dict[int, int]:
    """For each qubit, the position of the last block that acts on it."""
    return {qubit: i for i, block in enumerate(blocks) for qubit in block.qubits}


def _reordered(block: Block, qubits: tuple[int, ...], size: int) -> np.ndarray:
    if block.qubits == qubits:
        return block.matrix
    rows = [1 + block.qubits[::-1].index(qubit) for qubit in reversed(qubits)]
    tensor = block.matrix.reshape(-1, *[size] * 2 * len(qubits))
    columns = [len(rows) + axis for axis in rows]
    return tensor.transpose(0, *rows, *columns).reshape(block.matrix.shape)
