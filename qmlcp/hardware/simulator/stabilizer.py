"""Clifford circuits with Pauli noise, on Stim."""

from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np
import stim

from qmlcp.hardware.simulator.steps import RESET, NotExact, Process, Rotation, Step
from qmlcp.records import arrays

_TOLERANCE = 1e-9
_QUARTER_TURNS = {
    axis: ["I", f"SQRT_{name}", name, f"SQRT_{name}_DAG"] for axis, name in enumerate("XYZ", 1)
}
# Whether two of I, X, Y, Z commute.
_SIGNS = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


class StabilizerCircuit:
    """A preparation and a parameterised readout. Building one raises NotExact unless Stim fits."""

    def __init__(
        self, preparation: Sequence[Step], readout: Sequence[Step], measured: Sequence[int]
    ) -> None:
        self._index = {qubit: i for i, qubit in enumerate(measured)}
        self._translated: dict[Process, list[tuple[str, Sequence[int]]]] = {}
        self._preparation = stim.Circuit("\n".join(self._lines(step)[0] for step in preparation))
        self._choices = np.array([self._lines(step) for step in readout], object)
        self._turning = [i for i, step in enumerate(readout) if isinstance(step.action, Rotation)]
        self._turns = np.array([_quarter_turns(readout[i].action) for i in self._turning]).T
        self._num_measured = len(measured)

    def sample(
        self, num_shots: int, rng: np.random.Generator, report: Callable[[float], object]
    ) -> np.ndarray:
        """Packed outcomes (settings * shots, words), without the readout error."""
        measurement = "\nM " + " ".join(map(str, range(self._num_measured)))
        lines = self._choices[:, 0].copy()
        packed = []
        for turns in self._turns:
            lines[self._turning] = self._choices[self._turning, turns]
            circuit = self._preparation + stim.Circuit("\n".join(lines) + measurement)
            sampler = circuit.compile_sampler(seed=int(rng.integers(2**63)))
            packed.append(sampler.sample(num_shots, bit_packed=True))
            report(len(packed) / len(self._turns))
        return arrays.words_from_bytes(np.concatenate(packed))

    def _lines(self, step: Step) -> list[str]:
        """The step in Stim's language, for each number of quarter turns."""
        qubits = [str(self._index.setdefault(qubit, len(self._index))) for qubit in step.qubits]
        if isinstance(step.action, Rotation):
            return [f"{name} {qubits[0]}" for name in _QUARTER_TURNS[step.action.axis]]
        if step.action not in self._translated:
            self._translated[step.action] = _translate(step.action, len(qubits))
        parts = self._translated[step.action]
        return ["\n".join(" ".join([name, *(qubits[k] for k in on)]) for name, on in parts)] * 4


def _quarter_turns(rotation: Process | Rotation) -> np.ndarray:
    assert isinstance(rotation, Rotation)
    turns = rotation.angles / (np.pi / 2)
    if abs(turns - turns.round()).max() > _TOLERANCE:
        raise NotExact("the settings are not Clifford")
    return (turns.round() % 4).astype(np.uint8)


def _translate(process: Process, num_qubits: int) -> list[tuple[str, Sequence[int]]]:
    """Stim instructions, each with the positions of its targets among the step's qubits."""
    transfer = process.transfer
    if process.unitary is not None:
        # Stim rounds a nearly Clifford matrix to a Clifford one, so the check is made here.
        if abs(transfer - transfer.round()).max() > _TOLERANCE:
            raise NotExact("a gate is not Clifford")
        tableau = stim.Tableau.from_unitary_matrix(process.unitary, endian="little")
        if name := _named_gates().get(str(tableau)):
            return [(name, range(num_qubits))]
        return [(g.name, [t.value for t in g.targets_copy()]) for g in tableau.to_circuit()]
    if num_qubits == 1 and abs(transfer - RESET).max() < _TOLERANCE:
        return [("R", [0])]
    diagonal = transfer.diagonal()
    if num_qubits > 2 or abs(transfer - np.diag(diagonal)).max() > _TOLERANCE:
        raise NotExact("the noise is not a mixture of Paulis on one or two qubits")
    chances = (reduce(np.kron, [_SIGNS] * num_qubits) @ diagonal / len(diagonal)).clip(0, 1)
    # Stim lists the Paulis with its first target as the highest digit.
    name = f"PAULI_CHANNEL_{num_qubits}({', '.join(f'{p:.12g}' for p in chances[1:])})"
    return [(name, range(num_qubits)[::-1])]


@cache
def _named_gates() -> dict[str, str]:
    return {
        str(gate.tableau): name
        for name, gate in stim.gate_data().items()
        if gate.is_unitary and not gate.takes_pauli_targets
    }
