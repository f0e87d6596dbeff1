"""Drawing a plan's shots, by whichever method suits each readout.

Every method is exact but one: a Clifford circuit that no other can hold has its noise twirled.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial

import numpy as np

from qmlcp.hardware.plan import Outcomes, RunPlan
from qmlcp.hardware.readout import ReadoutCircuit
from qmlcp.hardware.simulator import entangling
from qmlcp.hardware.simulator.noisy_gates import NoisyGates
from qmlcp.progress import PartDone, Progress
from qmlcp.records import PAULIS, Record
from qmlcp.states import stabilizer
from qmlcp.states.circuits import CircuitState, evolve
from qmlcp.states.limits import MAX_TENSOR_QUBITS, NotExact
from qmlcp.states.readout import flip_bits
from qmlcp.states.state import State
from qmlcp.states.steps import Process, Rotation, Step

# How often a wide state reports its progress.
_BATCHES = 20

_Sampler = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]


def draw(plan: RunPlan, gates: NoisyGates, progress: Progress) -> Record:
    """The record of a plan, with the distribution that Aer's sampler would give."""
    total = sum(len(readout.rows) for readout in plan.readouts)
    done, count, shown = 0, 0, 0.0

    def report(part: float) -> None:
        nonlocal shown
        # A method that gives up must not take the progress back.
        progress(shown := max(shown, done + part * count), total)

    prepared = _Simulator(gates.steps(plan.preparation.circuit), gates, report)
    blank, rng = _Simulator([], gates, report), np.random.default_rng(plan.seed)
    methods = []
    parts: list[Outcomes] = []
    for pilot in True, False:
        if parts:
            plan = plan.after_pilot(Outcomes.joined(parts))
        for readout in plan.stage(pilot=pilot):
            count, simulator = len(readout.rows), blank if readout.calibrates else prepared
            method, words = simulator.sample(readout, plan.num_shots, rng)
            methods.append(method)
            parts.append(Outcomes(readout.rows, np.full(count, plan.num_shots), words))
            report(1)
            done += count
    twirled = {"twirled_noise": True} if prepared.twirled or blank.twirled else {}
    return plan.record(Outcomes.joined(parts), engine=methods[0], **twirled)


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


class _Simulator:
    """One preparation, whose state is kept so that a run's many readouts evolve it once.

    Attributes:
        twirled: whether any of its shots had twirled noise.
    """

    def __init__(self, steps: list[Step], gates: NoisyGates, report: PartDone) -> None:
        self._steps, self._gates, self._report, self.twirled = steps, gates, report, False
        self._state = lru_cache(1)(lambda on: CircuitState(steps, on, lambda p: report(p / 4)))
        self._dense = lru_cache(1)(lambda on, mixed: evolve(steps, on, mixed=mixed))
        self._twirl = cache(_twirl)

    def sample(
        self, readout: ReadoutCircuit, num_shots: int, rng: np.random.Generator
    ) -> tuple[str, np.ndarray]:
        """The name of the method, and packed outcomes (settings * shots, words)."""
        (circuit, measured), count = readout.placed, len(readout.rows)
        steps = self._gates.steps(circuit, readout.values) + self._gates.before_measuring(measured)
        flips = self._gates.readout_errors(measured)
        if any(len(step.qubits) > 1 for step in steps):
            method, words = self._sample_entangling(steps, measured, (count, num_shots), rng)
            flip_bits(words, flips[None], rng)
            return method, words
        return self._sample_local(
            measured,
            lambda before: readout_effects([*before, *steps], measured, flips, count),
            num_shots,
            rng,
        )

    def _sample_local(
        self,
        measured: tuple[int, ...],
        effects_after: Callable[[list[Step]], np.ndarray],
        num_shots: int,
        rng: np.random.Generator,
    ) -> tuple[str, np.ndarray]:
        """For a readout of one-qubit steps, which measures the ``effects_after`` any others."""
        state, effects = self._state(measured), effects_after([])
        wide = len(state.wires) > MAX_TENSOR_QUBITS

        def in_batches(sampler: _Sampler, effects: np.ndarray) -> np.ndarray:
            batches, parts = np.array_split(effects, min(len(effects), _BATCHES) if wide else 1), []
            for batch in batches:
                parts.append(sampler(batch, num_shots, rng))
                self._report((1 + 3 * len(parts) / len(batches)) / 4)
            return np.concatenate(parts)

        if not state.entangles:
            return "product state", in_batches(state.held.sample, effects)
        if state.stim_for(effects) is not None:
            return "stabilizer", in_batches(state.sample, effects)
        if wide and not (state.unitary or state.cheaply_held):
            # Each qubit's last gates count as readout, where they may be of any kind.
            body, ending = _split_ending(state.steps, measured)
            twirled = self._twirled(body)
            with suppress(NotExact):
                sampler = _clifford_sampler(twirled, measured, later := effects_after(ending))
                self.twirled |= twirled != body
                return "stabilizer", in_batches(sampler, later)
        if (method := state.deep_method(len(effects), num_shots)) is not None:
            return method, state.deep.sample(method, effects, num_shots, rng, self._report)
        return _engine(state.held), in_batches(state.held.sample, effects)

    def _sample_entangling(
        self,
        readout: list[Step],
        measured: tuple[int, ...],
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> tuple[str, np.ndarray]:
        rest = measured, shape[1], rng, self._report
        with suppress(NotExact):
            return "stabilizer", entangling.sample_clifford(self._steps, readout, *rest)
        if len(measured) > MAX_TENSOR_QUBITS:
            before, after = self._twirled(self._steps), self._twirled(readout)
            with suppress(NotExact):
                words = entangling.sample_clifford(before, after, *rest)
                self.twirled = True
                return "stabilizer", words
        state, words = entangling.sample_dense(
            self._steps, readout, measured, shape, rng, self._report, self._dense
        )
        return _engine(state), words

    def _twirled(self, steps: list[Step]) -> list[Step]:
        return [
            s if isinstance(s.action, Rotation) else Step(self._twirl(s.action), s.qubits)
            for s in steps
        ]


def _twirl(process: Process) -> Process:
    """The channel averaged over Pauli frames, which keeps the diagonal of its transfer matrix."""
    if process.unitary is not None or process.resets:
        return process
    diagonal = np.diag(process.transfer.diagonal())
    if abs(diagonal - process.transfer).max() < stabilizer.TOLERANCE:
        return process
    return Process(None, diagonal)


def _split_ending(steps: list[Step], measured: Sequence[int]) -> tuple[list[Step], list[Step]]:
    """All steps but those that follow a measured qubit's last entangling gate, and then those."""
    free, body, ending = set(measured), [], []
    for step in reversed(steps):
        if len(step.qubits) == 1 and step.qubits[0] in free:
            ending.append(step)
        else:
            free.difference_update(step.qubits)
            body.append(step)
    return body[::-1], ending[::-1]


def _clifford_sampler(steps: list[Step], measured: Sequence[int], effects: np.ndarray) -> _Sampler:
    """For Clifford gates with Pauli noise, measured along any axes."""
    noisy = CircuitState(steps, measured)
    if noisy.in_stim is None:
        raise NotExact("a gate is not Clifford")
    if stabilizer.along_paulis(effects):
        return partial(stabilizer.sample_clifford, noisy.in_stim)
    if any(action.unitary is None and action.resets for action, _ in steps):
        raise NotExact("a reset leaves no pure state for the errors to act on")
    ideal = CircuitState([step for step in steps if step.action.unitary is not None], measured)
    return partial(stabilizer.sample_in_frames, noisy.in_stim, ideal.held)


def _engine(state: State) -> str:
    return state.name.removeprefix("a ")
