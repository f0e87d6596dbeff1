"""Small operators and states with no symmetry, and a quick ideal device."""

from functools import cache

from qiskit import QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import SparsePauliOp, random_pauli_list

import qmlcp
from tests.streams import fixed


def operator(num_qubits=4, num_terms=30, seed=0):
    paulis = random_pauli_list(num_qubits, num_terms, seed=fixed(seed), phase=False)
    return SparsePauliOp(paulis, fixed(seed).normal(size=num_terms)).simplify()


def circuit(num_qubits=4, seed=0) -> QuantumCircuit:
    ansatz = efficient_su2(num_qubits, reps=1, entanglement="linear")
    return ansatz.assign_parameters(fixed(seed).normal(size=ansatz.num_parameters))


@cache
def schedule(depth=0, guess="0110"):
    return qmlcp.schedule(operator(), guess=guess, depth=depth)
