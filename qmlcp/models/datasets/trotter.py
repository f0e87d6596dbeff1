"""The states of a chain class that is run as a Trotter circuit."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator

from qmlcp.hardware.trotter import trotter_circuit
from qmlcp.simulation.gates import run_gates
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.states import EvolvedState
from qmlcp.states.circuits import evolve
from qmlcp.states.paulis import pauli_tensor
from qmlcp.states.steps import Process, Step


def trotter_state(
    quench: Quench, time: float, num_steps: int, order: int, gate_error: float
) -> EvolvedState:
    """The state of ``hardware.trotter_circuit``, with a depolarising error on two-qubit gates."""
    circuit = trotter_circuit(quench.chain, time, num_steps=num_steps, order=order, initial=None)
    if quench.classical:
        index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
        gates = (
            (item.name, tuple([index[qubit] for qubit in item.qubits]), item.params[0])
            for item in circuit.data
        )
        return run_gates(quench, time, gates, gate_error)
    qubits = range(quench.num_qubits)
    noise = Process(None, np.diag([1, *[1 - gate_error] * 15])) if gate_error else None
    steps = [_preparation(quench, qubit) for qubit in qubits] + _steps(circuit, qubits, noise)
    pure = not gate_error and not quench.preparation_errors.any()
    return EvolvedState(quench, time, "gates", partial(evolve, steps, qubits), pure)


def _preparation(quench: Quench, qubit: int) -> Step:
    if quench.preparation_errors[qubit]:
        start = pauli_tensor(quench.initial_matrices()[qubit])
        return Step(Process(None, np.outer(start, [1, 0, 0, 0])), (qubit,))
    up, down = quench.amplitudes[qubit]
    return Step(Process(np.array([[up, -down.conjugate()], [down, up.conjugate()]])), (qubit,))


def _steps(circuit: QuantumCircuit, wires: Sequence[int], noise: Process | None) -> list[Step]:
    """The gates with their errors. A rotation of three or more qubits is its ladder of CX."""
    places, steps = dict(zip(circuit.qubits, wires, strict=True)), []
    for item in circuit.data:
        on = tuple([places[qubit] for qubit in item.qubits])
        if len(on) > 2:
            steps += _steps(item.operation.definition, on, noise)
            continue
        steps.append(Step(Process(Operator(item.operation).data), on))
        if noise and len(on) == 2:
            steps.append(Step(noise, on))
    return steps
