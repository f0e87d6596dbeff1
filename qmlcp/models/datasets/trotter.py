"""The states of a chain class that is run as a Trotter circuit."""

import numpy as np

from qmlcp.hardware.trotter import trotter_circuit
from qmlcp.simulation.gates import run_gates
from qmlcp.simulation.quench import Quench
from qmlcp.simulation.states import EvolvedState


def trotter_state(
    quench: Quench, time: np.floating, num_steps: int, order: int, gate_error: float
) -> EvolvedState:
    """The state of ``hardware.trotter_circuit``, with a depolarising error on two-qubit gates."""
    circuit = trotter_circuit(
        quench.chain, float(time), num_steps=num_steps, order=order, initial=None
    )
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    gates = (
        (item.name, tuple([index[qubit] for qubit in item.qubits]), item.params[0])
        for item in circuit.data
    )
    return run_gates(quench, float(time), gates, gate_error)
