"""The state that a list of steps prepares: a vector if it is pure, or else a Pauli tensor.

A qubit joins the tensor at its first block, and an unmeasured one is traced out after its last.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qmlcp.hardware.simulator.blocks import Block, fused, last_blocks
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

    @property
    def method(self) -> str:
        """What a record calls this way of simulating."""
        return "state vector" if self.pure else "density matrix"


class Preparation:
    """Steps from |0...0> whose state is kept, so that a run's many readouts evolve it once."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.noisy = not is_unitary(steps)
        self._kept: dict[tuple[tuple[int, ...], bool], State] = {}

    def state(
        self, measured: Sequence[int], report: Callable[[float], object], *, mixed: bool = False
    ) -> State:
        """The result of ``evolve``."""
        key = tuple(measured), mixed or self.noisy
        if key not in self._kept:
            self._kept = {key: evolve(self.steps, measured, report, mixed=mixed)}
        return self._kept[key]


def is_unitary(steps: Sequence[Step]) -> bool:
    """Whether ``steps`` leave a pure state pure."""
    return not any(isinstance(action, Process) and action.unitary is None for action, _ in steps)


def evolve(
    steps: Sequence[Step],
    measured: Sequence[int],
    report: Callable[[float], object],
    *,
    mixed: bool = False,
) -> State:
    """Run ``steps`` from |0...0>, reporting the fraction that is done.

    With ``mixed``, even a pure state comes back as a Pauli tensor, so that noise can follow.
    """
    steps, num_qubits = _light_cone(steps, measured)
    pure = not mixed and is_unitary(steps) and num_qubits <= MAX_PURE_QUBITS
    size = 2 if pure else 4
    blocks = fused(steps, measured, size)
    last = last_blocks(blocks)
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
    blocks = {block.qubits[0]: block.matrix for block in fused(steps, measured, 4)}
    return np.array([blocks[qubit] @ _ZERO[4] for qubit in measured])


def _light_cone(steps: Sequence[Step], measured: Sequence[int]) -> tuple[list[Step], int]:
    """The steps that can affect the measured qubits, and the number of qubits involved."""
    involved, kept = set(measured), []
    for step in reversed(steps):
        if not involved.isdisjoint(step.qubits):
            involved.update(step.qubits)
            kept.append(step)
    return kept[::-1], len(involved)


def _check_width(blocks: list[Block], leaving: list[list[int]]) -> None:
    held: set[int] = set()
    for block, gone in zip(blocks, leaving, strict=True):
        held = held.union(block.qubits).difference(gone)
        if len(held) > MAX_MIXED_QUBITS:
            raise NotExact(
                f"the circuit has more than {MAX_PURE_QUBITS} qubits, "
                f"or more than {MAX_MIXED_QUBITS} in a mixed state"
            )
