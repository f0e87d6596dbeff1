"""The state that a list of steps prepares: a vector if it is pure, or else a Pauli tensor.

Gates and noise are first merged into one matrix for each entangling block. A qubit joins the
tensor at its first block, and an unmeasured one is traced out after its last.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from qmlcp.hardware.simulator.steps import NotExact, Process, Step

MAX_PURE_QUBITS = 24
MAX_MIXED_QUBITS = 13

_ZERO = {2: np.array([1, 0], complex), 4: np.array([1.0, 0, 0, 1])}


class State(NamedTuple):
    """A flat array with 2^n amplitudes if ``pure``, or else 4^n Pauli expectation values.

    The measured qubits are the lowest digits, in order. Only a pure state has others above them.
    """

    array: np.ndarray
    pure: bool


class _Block(NamedTuple):
    matrix: np.ndarray
    qubits: tuple[int, ...]


def evolve(
    steps: Sequence[Step], measured: Sequence[int], report: Callable[[float], object]
) -> State:
    """Run ``steps`` from |0...0>, reporting the fraction that is done."""
    steps, num_qubits = _light_cone(steps, measured)
    pure = all(
        isinstance(step.action, Process) and step.action.unitary is not None for step in steps
    )
    pure &= num_qubits <= MAX_PURE_QUBITS
    size = 2 if pure else 4
    blocks = _fused(steps, measured, size)
    last = {qubit: i for i, block in enumerate(blocks) for qubit in block.qubits}
    leaving = [
        [] if pure else [q for q in block.qubits if last[q] == i and q not in measured]
        for i, block in enumerate(blocks)
    ]
    if not pure:
        _check_width(blocks, leaving)

    # The qubits of the tensor's axes. A block's qubits move to the front, and stay there.
    tensor: np.ndarray = np.ones(())
    order: list[int] = []
    for i, (matrix, qubits) in enumerate(blocks):
        front = list(reversed(qubits))
        present = [qubit for qubit in front if qubit in order]
        columns = matrix.reshape(-1, *[size] * len(qubits))
        for axis in reversed(range(len(front))):
            if front[axis] not in order:
                columns = np.tensordot(columns, _ZERO[size], (1 + axis, 0))
        # Tracing a qubit out keeps the entries in which it has the identity.
        rows = columns.reshape(*[size] * len(qubits), -1)
        rows = rows[tuple(0 if qubit in leaving[i] else slice(None) for qubit in front)]
        rest = [qubit for qubit in order if qubit not in present]
        tensor = tensor.transpose([order.index(qubit) for qubit in present + rest])
        tensor = tensor.reshape(size ** len(present), -1)
        order = [qubit for qubit in front if qubit not in leaving[i]] + rest
        tensor = (rows.reshape(-1, len(tensor)) @ tensor).reshape([size] * len(order))
        report((i + 1) / len(blocks))
    wanted = [qubit for qubit in order if qubit not in measured] + list(reversed(measured))
    return State(tensor.transpose([order.index(qubit) for qubit in wanted]).ravel(), pure)


def bloch_vectors(steps: Sequence[Step], measured: Sequence[int]) -> np.ndarray:
    """(measured, 4): each qubit's (1, x, y, z) after ``steps`` that entangle nothing."""
    blocks = {block.qubits[0]: block.matrix for block in _fused(steps, measured, 4)}
    return np.array([blocks[qubit] @ _ZERO[4] for qubit in measured])


def _light_cone(steps: Sequence[Step], measured: Sequence[int]) -> tuple[list[Step], int]:
    """The steps that can affect the measured qubits, and the number of qubits involved."""
    involved, kept = set(measured), []
    for step in reversed(steps):
        if not involved.isdisjoint(step.qubits):
            involved.update(step.qubits)
            kept.append(step)
    return kept[::-1], len(involved)


def _fused(steps: Sequence[Step], measured: Sequence[int], size: int) -> list[_Block]:
    """Blocks with the effect of ``steps``, among which each measured qubit appears."""
    identity = np.eye(size)
    blocks: list[_Block] = []
    waiting: dict[int, np.ndarray] = {}
    last: dict[int, int] = {}

    def take_waiting(qubits: Sequence[int]) -> np.ndarray:
        return reduce(np.kron, [waiting.pop(qubit, identity) for qubit in reversed(qubits)])

    for action, qubits in steps:
        assert isinstance(action, Process)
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
            blocks.append(_Block(matrix, qubits))
        else:
            blocks[i] = _Block(matrix @ _reordered(blocks[i], qubits, size), qubits)
    for qubit in dict.fromkeys([*waiting, *measured]):
        if qubit not in last:
            blocks.append(_Block(waiting.get(qubit, identity), (qubit,)))
        elif qubit in waiting:
            matrix, qubits = blocks[last[qubit]]
            factors = [waiting[q] if q == qubit else identity for q in reversed(qubits)]
            blocks[last[qubit]] = _Block(reduce(np.kron, factors) @ matrix, qubits)
    return blocks


def _reordered(block: _Block, qubits: tuple[int, ...], size: int) -> np.ndarray:
    if block.qubits == qubits:
        return block.matrix
    axes = [block.qubits[::-1].index(qubit) for qubit in reversed(qubits)]
    tensor = block.matrix.reshape([size] * 2 * len(qubits))
    return tensor.transpose(axes + [len(axes) + axis for axis in axes]).reshape(block.matrix.shape)


def _check_width(blocks: list[_Block], leaving: list[list[int]]) -> None:
    held: set[int] = set()
    for block, gone in zip(blocks, leaving, strict=True):
        held = held.union(block.qubits).difference(gone)
        if len(held) > MAX_MIXED_QUBITS:
            raise NotExact(
                f"it has more than {MAX_PURE_QUBITS} qubits if pure, or {MAX_MIXED_QUBITS} if mixed"
            )
