"""Readouts with entangling gates, such as shadow designs, on a dense state."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from qmlcp.hardware.simulator import evolution
from qmlcp.hardware.simulator.blocks import Block, fused, last_blocks
from qmlcp.hardware.simulator.steps import NotExact, Rotation, Step, kron

_BATCH_SETTINGS = 256
_BATCH_ENTRIES = 2**17
# A step of one of Aer's trajectories takes about as long as a step on this many Pauli entries.
_ENTRIES_PER_STEP = 2**18
# From a qubit's (1, x, y, z) to its probabilities of 0 and 1.
_OUTCOMES = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])


def sample(
    preparation: evolution.Preparation,
    readout: Sequence[Step],
    measured: Sequence[int],
    shape: tuple[int, int],
    rng: np.random.Generator,
    report: Callable[[float], object],
) -> tuple[str, np.ndarray]:
    """The name of the method, and packed outcomes (settings * shots, 1) without readout error."""
    num_settings, num_shots = shape
    # Routing may take the readout through qubits that are not measured.
    qubits = list(dict.fromkeys([*measured, *(qubit for step in readout for qubit in step.qubits)]))
    mixed = not evolution.is_unitary(readout)
    trajectories = _ENTRIES_PER_STEP * num_shots * (len(preparation.steps) + len(readout))
    if (mixed or preparation.noisy) and 4 ** len(qubits) * len(readout) > trajectories:
        raise NotExact("a density matrix of this size would take longer than so few shots")
    state = preparation.state(qubits, lambda part: report(part / 5), mixed=mixed)
    size = 2 if state.pure else 4
    batch = min(_BATCH_SETTINGS, max(1, _BATCH_ENTRIES // len(state.array)))
    words = np.empty(shape, np.uint64)
    for start in range(0, num_settings, _BATCH_SETTINGS):
        span = slice(start, start + _BATCH_SETTINGS)
        blocks = fused([_of_settings(step, span) for step in readout], qubits, size)
        # A qubit that is only rotated goes first, since its last block halves a Pauli tensor.
        blocks.sort(key=lambda block: len(block.qubits) > 1)
        for first in range(0, len(words[span]), batch):
            part = slice(first, first + batch)
            chosen = [Block(m[part] if m.ndim == 3 else m, on) for m, on in blocks]
            rows = words[span][part]
            chances = _chances(state, qubits, chosen).reshape(len(rows), -1, 2 ** len(measured))
            for row, sums in zip(rows, chances.sum(axis=1).cumsum(axis=1), strict=True):
                row[:] = sums.searchsorted(sums[-1] * rng.random(num_shots), "right")
            report(0.2 + 0.8 * (start + first + len(rows)) / num_settings)
    return state.method, words.reshape(-1, 1)


def _of_settings(step: Step, span: slice) -> Step:
    if not isinstance(step.action, Rotation):
        return step
    return Step(Rotation(step.action.axis, step.action.angles[span]), step.qubits)


def _chances(state: evolution.State, qubits: list[int], blocks: list[Block]) -> np.ndarray:
    """(settings, outcomes) of measuring Z after ``blocks``. ``qubits`` are the lowest bits."""
    size, last = 2 if state.pure else 4, last_blocks(blocks)
    # Axis -1 holds the other qubits of a pure state.
    wanted = [-1, *reversed(qubits)]
    tensor, order = state.array.reshape(1, -1, *[size] * len(qubits)), wanted
    for i, (matrix, on) in enumerate(blocks):
        front = list(reversed(on))
        digits = [2 if state.pure or last[qubit] == i else 4 for qubit in front]
        if not state.pure:
            matrix = reduce(kron, [_OUTCOMES if d == 2 else np.eye(4) for d in digits]) @ matrix
        moved = front + [qubit for qubit in order if qubit not in front]
        tensor, order = tensor.transpose(0, *[1 + order.index(qubit) for qubit in moved]), moved
        rest = tensor.shape[1 + len(front) :]
        tensor = matrix @ tensor.reshape(len(tensor), size ** len(front), -1)
        tensor = tensor.reshape(-1, *digits, *rest)
    tensor = tensor.transpose(0, *[1 + order.index(qubit) for qubit in wanted])
    return (abs(tensor) ** 2 if state.pure else tensor.clip(0)).reshape(len(tensor), -1)
