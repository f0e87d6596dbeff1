"""A device circuit as a list of steps, with its noise where Aer would put it."""

from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Measure, Parameter, ParameterExpression

from qmlcp.hardware.compilation import Placed
from qmlcp.hardware.devices import Device
from qmlcp.hardware.simulator.channels import CalibratedChannels, Channels, ModelledChannels
from qmlcp.states.circuits import CircuitState
from qmlcp.states.from_qiskit import process_of
from qmlcp.states.limits import NotExact
from qmlcp.states.steps import Process, Rotation, Step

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
    """Turns circuits into steps, attaching the noise where Aer would."""

    def __init__(self, channels: Channels) -> None:
        self.channels = channels

    @classmethod
    def of(cls, device: Device, circuits: Iterable[QuantumCircuit]) -> "NoisyGates":
        """The gates of a simulated device, which is to run ``circuits``."""
        if device.snapshot:
            return cls(CalibratedChannels(device.target))
        return cls(ModelledChannels(device.noise_on(circuits)))

    def steps(self, circuit: QuantumCircuit, values: np.ndarray | None = None) -> list[Step]:
        """The steps of ``circuit``, with a row of ``values`` for its parameters in each setting."""
        columns = {parameter: i for i, parameter in enumerate(circuit.parameters)}
        circuit = self.channels.inserted(circuit)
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
            steps += self._noise_steps(instruction, qubits)
            if len(steps) > before:
                touched.update(qubits)
        return steps

    def state(self, preparation: Placed) -> CircuitState:
        """The state of the measured qubits, before their readout."""
        return CircuitState(self.steps(preparation.circuit), preparation.qubits)

    def before_measuring(self, qubits: tuple[int, ...]) -> list[Step]:
        """The quantum noise of measuring ``qubits``."""
        measure = CircuitInstruction(Measure())
        return [step for qubit in qubits for step in self._noise_steps(measure, (qubit,))]

    def readout_errors(self, qubits: tuple[int, ...]) -> np.ndarray:
        """(qubits, 2): the probabilities of misreading a 0, and a 1."""
        return np.array([self.channels.misreading(qubit) for qubit in qubits], float)

    def _noise_steps(self, instruction: CircuitInstruction, qubits: tuple[int, ...]) -> list[Step]:
        channel = self.channels.after(instruction, qubits)
        return [] if channel is None else [Step(channel, qubits)]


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
