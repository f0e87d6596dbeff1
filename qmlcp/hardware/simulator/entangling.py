"""Readouts with entangling gates, such as shadow designs, on a dense state or on Stim."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import stim

from qmlcp.progress import PartDone
from qmlcp.states.dense import MixedState, VectorState
from qmlcp.states.limits import NotExact
from qmlcp.states.sampler import draw_outcomes
from qmlcp.states.stabilizer import TOLERANCE, shots_of, stim_text
from qmlcp.states.state import State
from qmlcp.states.steps import GateBlock, Rotation, Step, fused, is_unitary, kron, last_blocks

_BATCH_SETTINGS = 256
_BATCH_ENTRIES = 2**17
# A step of one of Aer's trajectories takes about as long as a step on this many Pauli entries.
_ENTRIES_PER_STEP = 2**18
# From a qubit's (1, x, y, z) to its probabilities of 0 and 1.
_OUTCOMES = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])


def sample_clifford(
    preparation: Sequence[Step],
    readout: Sequence[Step],
    measured: Sequence[int],
    num_shots: int,
    rng: np.random.Generator,
    report: PartDone,
) -> np.ndarray:
    """Packed outcomes (settings * shots, words) without readout error, if Stim can give them."""
    index, columns = {qubit: i for i, qubit in enumerate(measured)}, []
    circuit = stim.Circuit(stim_text(preparation, index))
    for step in readout:
        if isinstance(step.action, Rotation):
            turns = step.action.angles / (np.pi / 2)
            if abs(turns - turns.round()).max() > TOLERANCE:
                raise NotExact("the settings are not Clifford")
            axis, qubit = "IXYZ"[step.action.axis], index.setdefault(step.qubits[0], len(index))
            lines = [f"{name} {qubit}" for name in ("I", f"SQRT_{axis}", axis, f"SQRT_{axis}_DAG")]
            columns.append(np.array(lines, object)[turns.round().astype(int) % 4])
        else:
            columns.append(np.array([stim_text([step], index)], object))
    ending, parts = "M " + " ".join(map(str, range(len(measured)))), []
    settings = np.broadcast_arrays(*columns)
    for setting in zip(*settings, strict=True):
        parts.append(shots_of(circuit, "\n".join([*setting, ending]), num_shots, rng))
        report(len(parts) / len(settings[0]))
    return np.concatenate(parts)


def sample_dense(
    preparation: Sequence[Step],
    readout: Sequence[Step],
    measured: Sequence[int],
    shape: tuple[int, int],
    rng: np.random.Generator,
    report: PartDone,
    evolved: Callable[[tuple[int, ...], bool], VectorState | MixedState],
) -> tuple[State, np.ndarray]:
    """The state that was measured, and packed outcomes (settings * shots, 1) as above.

    ``evolved`` gives the prepared state of some qubits, as a mixed one if that is asked.
    """
    num_settings, num_shots = shape
    # Routing may take the readout through qubits that are not measured.
    qubits = list(dict.fromkeys([*measured, *(qubit for step in readout for qubit in step.qubits)]))
    mixed = not is_unitary([*preparation, *readout])
    trajectories = _ENTRIES_PER_STEP * num_shots * (len(preparation) + len(readout))
    if mixed and 4 ** len(qubits) * len(readout) > trajectories:
        raise NotExact("a density matrix of this size would take longer than so few shots")
    state = evolved(tuple(qubits), mixed)
    array, size = (state.vector, 2) if isinstance(state, VectorState) else (state.tensor, 4)
    batch = min(_BATCH_SETTINGS, max(1, _BATCH_ENTRIES // len(array)))
    words = np.empty(shape, np.uint64)
    for start in range(0, num_settings, _BATCH_SETTINGS):
        span = slice(start, start + _BATCH_SETTINGS)
        blocks = fused([_of_settings(step, span) for step in readout], qubits, size)
        # A qubit that is only rotated goes first, since its last block halves a Pauli tensor.
        blocks.sort(key=lambda block: len(block.qubits) > 1)
        for first in range(0, len(words[span]), batch):
            part = slice(first, first + batch)
            chosen = [GateBlock(m[part] if m.ndim == 3 else m, on) for m, on in blocks]
            rows = words[span][part]
            chances = _chances(array, size, qubits, chosen)
            chances = chances.reshape(len(rows), -1, 2 ** len(measured)).sum(axis=1)
            draw_outcomes(chances.T, rng.random(rows.shape), rows)
            report((start + first + len(rows)) / num_settings)
    return state, words.reshape(-1, 1)


def _of_settings(step: Step, span: slice) -> Step:
    if not isinstance(step.action, Rotation):
        return step
    return Step(Rotation(step.action.axis, step.action.angles[span]), step.qubits)


def _chances(
    array: np.ndarray, size: int, qubits: list[int], blocks: list[GateBlock]
) -> np.ndarray:
    """(settings, outcomes) of measuring Z after ``blocks``. ``qubits`` are the lowest bits."""
    pure, last = size == 2, last_blocks(blocks)
    # Axis -1 holds the other qubits of a pure state.
    wanted = [-1, *reversed(qubits)]
    tensor, order = array.reshape(1, -1, *[size] * len(qubits)), wanted
    for i, (matrix, on) in enumerate(blocks):
        front = list(reversed(on))
        digits = [2 if pure or last[qubit] == i else 4 for qubit in front]
        if not pure:
            matrix = reduce(kron, [_OUTCOMES if d == 2 else np.eye(4) for d in digits]) @ matrix
        moved = front + [qubit for qubit in order if qubit not in front]
        tensor, order = tensor.transpose(0, *[1 + order.index(qubit) for qubit in moved]), moved
        rest = tensor.shape[1 + len(front) :]
        tensor = matrix @ tensor.reshape(len(tensor), size ** len(front), -1)
        tensor = tensor.reshape(-1, *digits, *rest)
    tensor = tensor.transpose(0, *[1 + order.index(qubit) for qubit in wanted])
    return (abs(tensor) ** 2 if pure else tensor.clip(0)).reshape(len(tensor), -1)
