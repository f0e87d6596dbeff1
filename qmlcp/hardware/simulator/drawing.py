"""Drawing a plan's shots, by whichever exact method suits each readout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.hardware.compilation import Placed
from qmlcp.hardware.plan import Plan, Progress, Shots
from qmlcp.hardware.simulator import entangling, evolution
from qmlcp.hardware.simulator.stabilizer import StabilizerCircuit
from qmlcp.hardware.simulator.steps import NoisyGates, NotExact, Step
from qmlcp.records import PAULIS, arrays
from qmlcp.states.readout import misread

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

# Up to this width a dense state gives shots faster than Stim, which starts afresh for each setting.
_DENSE_FIRST = 10

_Report = Callable[[float], object]


def draw(plan: Plan, noise: NoiseModel | None, progress: Progress) -> tuple[str, Shots]:
    """The name of the method, and shots with the distribution that Aer's sampler would give."""
    gates = NoisyGates(noise)
    preparation = evolution.Preparation(gates.steps(plan.preparation.circuit))
    nothing = evolution.Preparation([])
    rng = np.random.default_rng(plan.seed)
    total = sum(len(readout.rows) for readout in plan.readouts)
    done, methods, parts = 0, [], []
    for readout in plan.readouts:
        measured, count = readout.placed.qubits, len(readout.rows)
        steps = gates.steps(readout.placed.circuit, readout.values)
        method, words = _sample(
            nothing if readout.calibrates else preparation,
            steps + gates.before_measuring(measured),
            measured,
            gates.readout_errors(measured),
            (count, plan.num_shots),
            rng,
            lambda part, done=done, count=count: progress(done + part * count, total),  # type: ignore[misc]
        )
        methods.append(method)
        parts.append(Shots(readout.rows, np.full(count, plan.num_shots), words))
        progress(done := done + count, total)
    return methods[0], Shots.joined(parts)


def state_before_readout(preparation: Placed, noise: NoiseModel | None) -> np.ndarray:
    """The state vector or density matrix of the measured qubits."""
    from qmlcp.states.paulis import density_matrix, reduced_state

    measured = preparation.qubits
    steps = NoisyGates(noise).steps(preparation.circuit)
    array, pure = evolution.evolve(steps, measured, lambda part: None)
    if not pure:
        return density_matrix(array)
    if len(array) == 2 ** len(measured):
        return array
    if len(measured) > evolution.MAX_MIXED_QUBITS:
        raise NotExact(f"it is a mixed state of more than {evolution.MAX_MIXED_QUBITS} qubits")
    return reduced_state(array, range(len(measured)))


def _sample(
    preparation: evolution.Preparation,
    readout: list[Step],
    measured: tuple[int, ...],
    flips: np.ndarray,
    shape: tuple[int, int],
    rng: np.random.Generator,
    report: _Report,
) -> tuple[str, np.ndarray]:
    num_settings, num_shots = shape
    steps = preparation.steps
    local = all(len(step.qubits) == 1 for step in readout)
    if local and all(len(step.qubits) == 1 for step in steps):
        effects = readout_effects(readout, measured, flips, num_settings)
        zero = np.einsum("sqp,qp->sq", effects, evolution.bloch_vectors(steps, measured))
        bits = [rng.random((num_shots, len(measured))) >= chances for chances in zero]
        return "product state", arrays.pack(np.concatenate(bits))
    if not local or len({q for step in steps for q in step.qubits}) > _DENSE_FIRST:
        with suppress(NotExact):
            words = StabilizerCircuit(steps, readout, measured).sample(num_shots, rng, report)
            return "stabilizer", _misread(words, flips, num_settings, rng)
    if not local:
        method, words = entangling.sample(preparation, readout, measured, shape, rng, report)
        return method, _misread(words, flips, num_settings, rng)
    state = preparation.state(measured, lambda part: report(0.8 * part))
    effects = readout_effects(readout, measured, flips, num_settings)
    words = _sample_dense(state, effects, num_shots, rng, lambda part: report(0.8 + 0.2 * part))
    return state.method, words


def _misread(
    words: np.ndarray, flips: np.ndarray, num_settings: int, rng: np.random.Generator
) -> np.ndarray:
    bias = np.tile(flips[:, 1] - flips[:, 0], (num_settings, 1))
    misread(words, bias, np.tile(1 - flips.sum(axis=1), (num_settings, 1))[..., None], rng)
    return words


def readout_effects(
    readout: Sequence[Step], measured: Sequence[int], flips: np.ndarray, num_settings: int
) -> np.ndarray:
    """(settings, qubits, 4): e with P(bit 0) = e . (1, x, y, z), for a readout of one-qubit steps.

    The measurement is carried backwards through the noisy rotations, to act on the prepared state.
    """
    effects = np.zeros((len(measured), num_settings, 4))
    effects[..., 0] = (1 - flips[:, :1] + flips[:, 1:]) / 2
    effects[..., 3] = (1 - flips[:, :1] - flips[:, 1:]) / 2
    by_qubit = dict(zip(measured, effects, strict=True))
    for action, (qubit,) in reversed(readout):
        effect = by_qubit[qubit]
        effect[:] = np.einsum("...p,...pq->...q", effect, action.transfer)
    return effects.swapaxes(0, 1)


def _sample_dense(
    state: evolution.State,
    effects: np.ndarray,
    num_shots: int,
    rng: np.random.Generator,
    report: _Report,
) -> np.ndarray:
    from qmlcp.states.sampler import sample, sample_tensor

    num_settings, num_measured, _ = effects.shape
    if state.pure:
        # Measuring the other qubits in Z, and forgetting the outcome, traces them out.
        others = len(state.array).bit_length() - 1 - num_measured
        effects = np.concatenate([effects, np.tile([0.5, 0, 0, 0.5], (num_settings, others, 1))], 1)
    matrices = np.tensordot(effects, PAULIS, 1)
    batches = np.array_split(
        matrices, min(num_settings, 1 + state.pure * len(state.array) // 2**16)
    )
    parts = []
    for batch in batches:
        parts.append((sample if state.pure else sample_tensor)(state.array, batch, num_shots, rng))
        report(len(parts) / len(batches))
    return np.concatenate(parts) & np.uint64(2**num_measured - 1)
