"""A simulated device's noise as transfer matrices: from Aer's model, or from a calibration."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from functools import cached_property, reduce

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate
from qiskit.transpiler import Target
from qiskit.utils import apply_prefix
from qiskit_aer.noise import NoiseModel, QuantumError

from qmlcp.hardware import aer_tables
from qmlcp.hardware.aer_tables import EVERYWHERE
from qmlcp.hardware.gate_sets import qubit_error
from qmlcp.records.seeds import rounded_bytes
from qmlcp.states.from_qiskit import process_of
from qmlcp.states.limits import MAX_CHANNEL_QUBITS, NotExact, check_qubits
from qmlcp.states.steps import Process, kron


class Channels(ABC):
    """The noise that Aer's sampler would apply."""

    @abstractmethod
    def after(self, instruction: CircuitInstruction, qubits: tuple[int, ...]) -> Process | None:
        """The channel that follows an instruction on ``qubits``, or comes before a measurement."""

    @abstractmethod
    def misreading(self, qubit: int) -> tuple[float, float]:
        """The probabilities of misreading a 0, and a 1."""

    @abstractmethod
    def _defining(self) -> Iterator[tuple[Hashable, np.ndarray | list[float]]]: ...

    def inserted(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """``circuit`` with any channels that the noise writes into it."""
        return circuit

    @cached_property
    def digest(self) -> str:
        """A hash that tells noises apart, and is the same on every machine."""
        parts = (repr(key).encode() + rounded_bytes(values) for key, values in self._defining())
        return hashlib.sha256(b"".join(parts)).hexdigest()


class ModelledChannels(Channels):
    """Those of a noise model, which finds a gate by its label or its name. None is no noise."""

    def __init__(self, noise: NoiseModel | None) -> None:
        self._noise = noise
        self._gates, self._readout = aer_tables.gate_errors(noise), aer_tables.readout_errors(noise)
        self._parts: dict[Hashable, Process] = {}
        self._mixtures: dict[str, Process] = {}
        self._widened: dict[tuple[Process, tuple[int, ...], int], np.ndarray] = {}

    def inserted(self, circuit: QuantumCircuit) -> QuantumCircuit:
        return aer_tables.after_noise_passes(self._noise, circuit)

    def after(self, instruction: CircuitInstruction, qubits: tuple[int, ...]) -> Process | None:
        errors = self._gates.get(name := instruction.label or instruction.name, {})
        if (error := errors.get(qubits, errors.get(EVERYWHERE))) is None:
            return None
        if error.num_qubits != len(qubits):
            raise NotExact(f"the noise on {name} does not have the size of the gate")
        return self._mixture(error)

    def misreading(self, qubit: int) -> tuple[float, float]:
        error = self._readout.get((qubit,), self._readout.get(EVERYWHERE))
        return (error.probabilities[0, 1], error.probabilities[1, 0]) if error else (0, 0)

    def _defining(self) -> Iterator[tuple[Hashable, np.ndarray | list[float]]]:
        for qubits, readout in sorted(self._readout.items()):
            yield qubits, readout.probabilities
        # Kraus operators are eigenvectors, which each machine picks in its own way.
        for name, errors in sorted(self._gates.items()):
            for qubits, error in sorted(errors.items()):
                small = error.num_qubits <= MAX_CHANNEL_QUBITS
                yield (
                    (name, qubits),
                    self._mixture(error).transfer if small else error.probabilities,
                )

    def _mixture(self, error: QuantumError) -> Process:
        """A device's error is a mixture of a hundred short circuits, made of a few operations."""
        if error.id in self._mixtures:
            return self._mixtures[error.id]
        check_qubits(width := error.num_qubits, MAX_CHANNEL_QUBITS, "a channel")
        total = np.zeros((4**width, 4**width))
        for chance, circuit in zip(error.probabilities, error.circuits, strict=True):
            index, matrix = {qubit: i for i, qubit in enumerate(circuit.qubits)}, np.eye(4**width)
            for instruction in circuit.data:
                on = tuple(index[qubit] for qubit in instruction.qubits)
                key = process_of(instruction, self._parts), on, width
                if key not in self._widened:
                    self._widened[key] = _widened(*key)
                matrix = self._widened[key] @ matrix
            total += chance * matrix
        return self._mixtures.setdefault(error.id, Process(None, total))


class CalibratedChannels(Channels):
    """Those of ``NoiseModel.from_backend`` in closed form, since Aer takes seconds to build them.

    A gate is followed by depolarising noise and then by relaxation for its duration. The first is
    as strong as it takes to make up the gate's stated error.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._known: dict[tuple[tuple[int, ...], float, float], Process] = {}

    def after(self, instruction: CircuitInstruction, qubits: tuple[int, ...]) -> Process | None:
        if instruction.name == "delay":
            (length,), unit, error = instruction.params, instruction.operation.unit, 0.0
            duration = length * self._target.dt if unit == "dt" else apply_prefix(length, unit)
        else:
            stated = self._target.get(instruction.label or instruction.name, {}).get(qubits)
            if stated is None or instruction.name == "measure":
                return None
            is_gate = instruction.is_standard_gate() or isinstance(instruction.operation, Gate)
            duration, error = stated.duration or 0.0, is_gate * (stated.error or 0.0)
        if not (duration or error):
            return None
        if (key := (qubits, duration, error)) not in self._known:
            self._known[key] = self._channel(*key)
        return self._known[key]

    def misreading(self, qubit: int) -> tuple[float, float]:
        stated = self._target.get("measure", {}).get((qubit,))
        error = qubit_error(self._target, "measure", qubit)
        zero, one = (
            getattr(stated, name, error) for name in ("prob_meas1_prep0", "prob_meas0_prep1")
        )
        return zero, one

    def _defining(self) -> Iterator[tuple[Hashable, np.ndarray | list[float]]]:
        yield "rates", [rate for q in range(self._target.num_qubits) for rate in self._rates(q)]
        for name in sorted(self._target):
            stated = [item for _, item in sorted(self._target[name].items()) if item]
            yield name, [x for s in stated for x in (s.error or 0, 1e6 * (s.duration or 0))]

    def _rates(self, qubit: int) -> tuple[float, float]:
        """1 / T1 and 1 / T2, which is at least half of it."""
        times = self._target.qubit_properties and self._target.qubit_properties[qubit]
        decay, dephasing = (1 / (getattr(times, name, None) or np.inf) for name in ("t1", "t2"))
        return decay, max(dephasing, decay / 2)

    def _channel(self, qubits: tuple[int, ...], duration: float, error: float) -> Process:
        parts = []
        for qubit in reversed(qubits):
            z, x = np.exp(-duration * np.array(self._rates(qubit)))
            parts.append(np.array([[1, 0, 0, 0], [0, x, 0, 0], [0, 0, x, 0], [1 - z, 0, 0, z]]))
        relaxation, size = reduce(kron, parts), 2 ** len(qubits)
        fidelity = (relaxation.trace() / size + 1) / (size + 1)
        if error > 1 - fidelity:
            rest = min(error, size / (size + 1)) - (1 - fidelity)
            relaxation[:, 1:] *= 1 - min(size * rest / (size * fidelity - 1), 1 / (1 - size**-2))
        return Process(None, relaxation)


def _widened(process: Process, qubits: tuple[int, ...], width: int) -> np.ndarray:
    """The transfer matrix on ``width`` qubits of a process that acts on some of them."""
    order = [qubit for qubit in range(width) if qubit not in qubits] + list(reversed(qubits))
    tensor = kron(np.eye(4 ** (width - len(qubits))), process.transfer).reshape([4] * 2 * width)
    rows = [order.index(qubit) for qubit in reversed(range(width))]
    return tensor.transpose(rows + [width + axis for axis in rows]).reshape(4**width, -1)
