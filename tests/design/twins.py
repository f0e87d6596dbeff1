"""Slow, obvious versions of what a design computes, built on Stim and on Qiskit's states."""

from itertools import combinations

import numpy as np
import stim
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

ALL_SUPPORTS = [s for k in range(2, 10) for s in combinations(range(9), k)]

# The [[8,3,2]] code on a cube whose vertex q has q's bits as coordinates: faces, then edges.
COLOUR_CODE = [[0, 1, 2, 3], [0, 1, 4, 5], [0, 2, 4, 6], [0, 4], [0, 2], [0, 1]]


def least_norm(k):
    return 3**k / (2 ** (k - 1) + (k % 2 == 0))


def partitions(qubits):
    if not qubits:
        yield []
        return
    first, *rest = qubits
    for size in range(len(rest) + 1):
        for others in combinations(rest, size):
            for blocks in partitions([q for q in rest if q not in others]):
                yield [(first, *others), *blocks]


def stim_gates(circuit):
    for item in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
        yield {"sdg": "S_DAG"}.get(item.name, item.name.upper()), qubits


def to_stim(circuit):
    lines = [" ".join(map(str, [name, *qubits])) for name, qubits in stim_gates(circuit)]
    return stim.Circuit("\n".join([f"I {circuit.num_qubits - 1}", *lines]))


def measures(circuit, string):
    """Whether measuring Z after the circuit reveals a Stim Pauli string."""
    return not string.after(to_stim(circuit)).pauli_indices("XY")


def shares(circuit):
    """For every support, as a bit mask: the share of its strings that the circuit measures."""
    n = circuit.num_qubits
    _, _, z2x, z2z, _, _ = to_stim(circuit).to_tableau().inverse().to_numpy()
    subsets = np.arange(2**n)[:, None] >> np.arange(n) & 1
    supports = (subsets @ z2x % 2 | subsets @ z2z % 2) @ 2 ** np.arange(n)
    return np.bincount(supports, minlength=2**n) / 3.0 ** subsets.sum(axis=1)


def signal(circuit, string, damping):
    """0 unless the string is measured, else the product of the dampings of the gates it meets."""
    factor = 1.0
    for name, qubits in stim_gates(circuit):
        if len(qubits) == 2 and any(string[q] for q in qubits):
            factor *= damping[qubits[0]] ** (3 if name == "SWAP" else 2)
        string = string.after(stim.CircuitInstruction(name, qubits))
    return factor * (not string.pauli_indices("XY"))


def string_on(support, num_qubits, letters="YXZ"):
    """The same Pauli string for Stim and for Qiskit."""
    chosen = {q: letters[i % len(letters)] for i, q in enumerate(support)}
    label = "".join(chosen.get(q, "I") for q in range(num_qubits))
    return stim.PauliString(label), SparsePauliOp(label[::-1])


def lopsided_state(num_qubits):
    """An entangled, complex state that is neither a stabilizer state nor symmetric."""
    circuit = QuantumCircuit(num_qubits)
    for q in range(num_qubits):
        circuit.rx(0.9 - 0.45 * q, q)
        circuit.ry(0.3 + 0.2 * q, q)
    for q in range(num_qubits - 1):
        circuit.rzz(0.4, q, q + 1)
    return circuit


def noisy_aer(cz_error, readout_error=0.0):
    model = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    model.add_all_qubit_quantum_error(depolarizing_error(cz_error, 2), "cz")
    if readout_error:
        e = readout_error
        model.add_all_qubit_readout_error(ReadoutError([[1 - e, e], [3 * e, 1 - 3 * e]]))
    return AerSimulator(noise_model=model)
