"""A device circuit as a list of steps, with its noise where Aer would put it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Parameter, ParameterExpression

from qmlcp.hardware import aer_tables
from qmlcp.hardware.aer_tables import EVERYWHERE
from qmlcp.records.seeds import rounded_bytes
from qmlcp.states.from_qiskit import process_of
from qmlcp.states.limits import MAX_CHANNEL_QUBITS, NotExact, check_qubits
from qmlcp.states.steps import Process, Rotation, Step, kron

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel, QuantumError

X, Y, Z = 1, 2, 3

# Each parameterised gate as rotations about axes, in the order applied.
_AS_ROTATIONS: dict[str, Callable[..., list[tuple[int, ParameterExpression | float]]]] = {
    **dict.fromkeys(["rz", "p", "u1"], lambda angle: [(Z, angle)]),
    **dict.fromkeys(["u", "u3"], lambda theta, phi, lam: [(Z, lam), (Y, theta), (Z, phi)]),
    "rx": lambda angle: [(X, angle)],
    "ry": lambda angle: [(Y, angle)],
    "u2": lambda phi, lam: [(Z, lam), (Y, np.pi / 2), (Z, phi)],
    "r": lambda theta, phi: [(Z, -phi), (X, theta), (Z, phi)],
}


class NoisyGates:
    """Turns circuits into steps, attaching a model's noise where Aer would."""

    def __init__(self, noise: NoiseModel | None) -> None:
        self._noise = noise
        self._gate_errors = aer_tables.gate_errors(noise)
        self._error_parts: dict[Hashable, Process] = {}
        self._errors: dict[str, Process] = {}
        self._widened: dict[tuple[Process, tuple[int, ...], int], np.ndarray] = {}

    def steps(self, circuit: QuantumCircuit, values: np.ndarray | None = None) -> list[Step]:
        """The steps of ``circuit``, with a row of ``values`` for its parameters in each setting."""
        columns = {parameter: i for i, parameter in enumerate(circuit.parameters)}
        circuit = aer_tables.after_noise_passes(self._noise, circuit)
        index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
        steps: list[Step] = []
        touched: set[int] = set()
        gates: dict[Hashable, Process] = {}
        for instruction in circuit.data:
            name, qubits = instruction.name, tuple([index[qubit] for qubit in instruction.qubits])
            if instruction.clbits or instruction.is_control_flow():
                raise NotExact("the circuit measures or branches before its end")
            if name == "barrier":
                continue
            before = len(steps)
            if instruction.is_parameterized():
                assert values is not None
                steps += [Step(r, qubits) for r in _rotations(instruction, columns, values)]
            # `initialize` begins with resets, which leave a fresh qubit as it is, and pure.
            elif name != "delay" and (name != "reset" or qubits[0] in touched):
                steps.append(Step(process_of(instruction, gates), qubits))
            steps += self._noise_steps(instruction.label or name, qubits)
            if len(steps) > before:
                touched.update(qubits)
        return steps

    def before_measuring(self, qubits: tuple[int, ...]) -> list[Step]:
        """The quantum noise of measuring ``qubits``."""
        return [step for qubit in qubits for step in self._noise_steps("measure", (qubit,))]

    def readout_errors(self, qubits: tuple[int, ...]) -> np.ndarray:
        """(qubits, 2): the probabilities of misreading a 0, and a 1."""
        flips = np.zeros((len(qubits), 2))
        errors = aer_tables.readout_errors(self._noise)
        for row, qubit in zip(flips, qubits, strict=True):
            if error := errors.get((qubit,), errors.get(EVERYWHERE)):
                row[:] = error.probabilities[0, 1], error.probabilities[1, 0]
        return flips

    def _mixture(self, error: QuantumError) -> Process:
        """A device's error is a mixture of a hundred short circuits, made of a few operations."""
        width = error.num_qubits
        check_qubits(width, MAX_CHANNEL_QUBITS, "a channel")
        total = np.zeros((4**width, 4**width))
        for chance, circuit in zip(error.probabilities, error.circuits, strict=True):
            index, matrix = {qubit: i for i, qubit in enumerate(circuit.qubits)}, np.eye(4**width)
            for instruction in circuit.data:
                on = tuple(index[qubit] for qubit in instruction.qubits)
                key = process_of(instruction, self._error_parts), on, width
                if key not in self._widened:
                    self._widened[key] = _widened(*key)
                matrix = self._widened[key] @ matrix
            total += chance * matrix
        return Process(None, total)

    def _noise_steps(self, name: str, qubits: tuple[int, ...]) -> list[Step]:
        errors = self._gate_errors.get(name, {})
        if (error := errors.get(qubits, errors.get(EVERYWHERE))) is None:
            return []
        if error.num_qubits != len(qubits):
            raise NotExact(f"the noise on {name} does not have the size of the gate")
        if error.id not in self._errors:
            self._errors[error.id] = self._mixture(error)
        return [Step(self._errors[error.id], qubits)]


def noise_fingerprint(noise: NoiseModel | None) -> bytes:
    """What tells noise models apart in a seed, and is the same on every machine.

    Kraus operators are eigenvectors, which each machine picks in its own way. Transfer matrices
    differ only by rounding.
    """
    gates, parts = NoisyGates(noise), []
    for qubits, readout in sorted(aer_tables.readout_errors(noise).items()):
        parts.append(repr(qubits).encode() + rounded_bytes(readout.probabilities))
    for name, errors in sorted(aer_tables.gate_errors(noise).items()):
        for qubits, error in sorted(errors.items()):
            small = error.num_qubits <= MAX_CHANNEL_QUBITS
            values = gates._mixture(error).transfer if small else error.probabilities
            parts.append(repr((name, qubits)).encode() + rounded_bytes(values))
    return b"".join(parts)


def _widened(process: Process, qubits: tuple[int, ...], width: int) -> np.ndarray:
    """The transfer matrix on ``width`` qubits of a process that acts on some of them."""
    order = [qubit for qubit in range(width) if qubit not in qubits] + list(reversed(qubits))
    tensor = kron(np.eye(4 ** (width - len(qubits))), process.transfer).reshape([4] * 2 * width)
    rows = [order.index(qubit) for qubit in reversed(range(width))]
    return tensor.transpose(rows + [width + axis for axis in rows]).reshape(4**width, -1)


def _rotations(
    instruction: CircuitInstruction, columns: dict[Parameter, int], values: np.ndarray
) -> Iterator[Rotation]:
    if instruction.name not in _AS_ROTATIONS:
        raise NotExact(f"the readout has a parameterised {instruction.name} gate")
    for axis, angle in _AS_ROTATIONS[instruction.name](*instruction.params):
        angles = np.zeros(len(values))
        if isinstance(angle, ParameterExpression):
            for parameter in angle.parameters:
                slope = angle.gradient(parameter)
                if getattr(slope, "parameters", None):
                    raise NotExact("an angle of the readout is not linear in its parameters")
                angles += float(np.real(complex(slope))) * values[:, columns[parameter]]
            angle = angle.bind_all(dict.fromkeys(angle.parameters, 0.0))
        yield Rotation(axis, angles + float(angle))
