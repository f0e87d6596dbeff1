"""Drawing a plan's shots, by whichever exact method suits each readout."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from qmlcp.hardware.compilation import Placed
from qmlcp.hardware.plan import Outcomes, Progress, RunPlan
from qmlcp.hardware.readout import ReadoutCircuit
from qmlcp.hardware.simulator import entangling
from qmlcp.hardware.simulator.noisy_gates import NoisyGates
from qmlcp.records import PAULIS
from qmlcp.states.circuits import CircuitState, Report, evolve
from qmlcp.states.limits import MAX_TENSOR_QUBITS, NotExact
from qmlcp.states.readout import flip_bits
from qmlcp.states.state import State
from qmlcp.states.steps import Step

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel


def draw(plan: RunPlan, noise: NoiseModel | None, progress: Progress) -> tuple[str, Outcomes]:
    """The name of the method, and shots with the distribution that Aer's sampler would give."""
    gates, rng = NoisyGates(noise), np.random.default_rng(plan.seed)
    prepared, blank = (
        _Simulator(gates.steps(plan.preparation.circuit), gates),
        _Simulator([], gates),
    )
    total = sum(len(readout.rows) for readout in plan.readouts)
    done, methods, parts = 0, [], []
    for readout in plan.readouts:
        count, simulator = len(readout.rows), blank if readout.calibrates else prepared
        simulator.report = lambda part, done=done, count=count: progress(done + part * count, total)
        method, words = simulator.sample(readout, plan.num_shots, rng)
        methods.append(method)
        parts.append(Outcomes(readout.rows, np.full(count, plan.num_shots), words))
        progress(done := done + count, total)
    return methods[0], Outcomes.joined(parts)


def state_before_readout(preparation: Placed, noise: NoiseModel | None) -> CircuitState:
    """The state of the measured qubits."""
    return CircuitState(NoisyGates(noise).steps(preparation.circuit), preparation.qubits)


def readout_effects(
    readout: Sequence[Step], measured: Sequence[int], flips: np.ndarray, num_settings: int
) -> np.ndarray:
    """(settings, qubits, 2, 2): the effects of bit 0, for a readout of one-qubit steps.

    The measurement is carried backwards through the noisy rotations, to act on the prepared state.
    """
    effects = np.zeros((len(measured), num_settings, 4))
    effects[..., 0] = (1 - flips[:, :1] + flips[:, 1:]) / 2
    effects[..., 3] = (1 - flips[:, :1] - flips[:, 1:]) / 2
    by_qubit = dict(zip(measured, effects, strict=True))
    for action, (qubit,) in reversed(readout):
        effect = by_qubit[qubit]
        effect[:] = np.einsum("...p,...pq->...q", effect, action.transfer)
    return np.tensordot(effects.swapaxes(0, 1), PAULIS, 1)


def _engine(state: State) -> str:
    return state.name.removeprefix("a ")


class _Simulator:
    """One preparation, whose state is kept so that a run's many readouts evolve it once."""

    report: Report

    def __init__(self, steps: list[Step], gates: NoisyGates) -> None:
        self._steps, self._gates = steps, gates
        self._state = lru_cache(1)(lambda on: CircuitState(steps, on, lambda p: self.report(p / 2)))
        self._dense = lru_cache(1)(lambda on, mixed: evolve(steps, on, mixed=mixed))

    def sample(
        self, readout: ReadoutCircuit, num_shots: int, rng: np.random.Generator
    ) -> tuple[str, np.ndarray]:
        """The name of the method, and packed outcomes (settings * shots, words)."""
        (circuit, measured), count = readout.placed, len(readout.rows)
        steps = self._gates.steps(circuit, readout.values) + self._gates.before_measuring(measured)
        flips = self._gates.readout_errors(measured)
        if all(len(step.qubits) == 1 for step in steps):
            effects = readout_effects(steps, measured, flips, count)
            return self._sample_local(self._state(measured), effects, num_shots, rng)
        try:
            method = "stabilizer"
            words = entangling.sample_clifford(
                self._steps, steps, measured, num_shots, rng, self.report
            )
        except NotExact:
            state, words = entangling.sample_dense(
                self._steps, steps, measured, (count, num_shots), rng, self.report, self._dense
            )
            method = _engine(state)
        flip_bits(words, flips[None], rng)
        return method, words

    def _sample_local(
        self, state: CircuitState, effects: np.ndarray, num_shots: int, rng: np.random.Generator
    ) -> tuple[str, np.ndarray]:
        if not state.entangles:
            method = "product state"
        else:
            method = _engine(state.held) if state.stim_for(effects) is None else "stabilizer"
        num_batches = 1 if len(state.wires) <= MAX_TENSOR_QUBITS else min(len(effects), 20)
        parts = []
        for batch in np.array_split(effects, num_batches):
            parts.append(state.sample(batch, num_shots, rng))
            self.report(0.5 + len(parts) / num_batches / 2)
        return method, np.concatenate(parts)
