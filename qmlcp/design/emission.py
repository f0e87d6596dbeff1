"""A design's circuits as Qiskit circuits: one draw, or a template for all draws."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qmlcp.design.circuits import ONE_QUBIT, Layers
from qmlcp.design.cliffords import RANDOM, WORDS
from qmlcp.design.gates import SWAP

ANGLES = "qmlcp_angle"
"""The name of a template's vector of parameters."""


def drawn_circuit(circuit: Layers, cliffords: np.ndarray) -> QuantumCircuit:
    """The Clifford circuit with ``cliffords`` in its random slots."""
    return _emit(circuit, lambda result, slot, qubit: _turn(result, cliffords[slot], qubit))


def template(circuit: Layers) -> QuantumCircuit:
    """The circuit with Rz, Ry, Rz in each random slot; slot n has angles 3n to 3n + 2."""
    angles = ParameterVector(ANGLES, 3 * circuit.num_slots)

    return _emit(circuit, partial(append_euler_angles, angles))


def append_euler_angles(
    angles: ParameterVector, circuit: QuantumCircuit, slot: int, qubit: int
) -> None:
    """Rz, Ry, Rz by the three ``angles`` of a slot, which make any one-qubit gate."""
    for k, rotate in enumerate((circuit.rz, circuit.ry, circuit.rz)):
        rotate(angles[3 * slot + k], qubit)


def _emit(circuit: Layers, fill: Callable[[QuantumCircuit, int, int], None]) -> QuantumCircuit:
    result = QuantumCircuit(circuit.num_qubits, name="shadow")
    for gate, qubit, clifford in circuit.steps.tolist():
        if gate != ONE_QUBIT:
            (result.swap if gate == SWAP else result.iswap)(qubit, qubit + 1)
        elif clifford >= RANDOM:
            fill(result, clifford - RANDOM, qubit)
        else:
            _turn(result, clifford, qubit)
    return result


def _turn(result: QuantumCircuit, clifford: int, qubit: int) -> None:
    for name in WORDS[clifford].split():
        getattr(result, name)(qubit)
