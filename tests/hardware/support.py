"""Circuits and statistics shared by the tests of ``measure``."""

from functools import cache, reduce

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix
from qiskit_aer import AerSimulator, noise
from scipy import stats

from qmlcp.hardware import get_backend
from qmlcp.records import Settings

fake = cache(get_backend)

DAMPING = noise.amplitude_damping_error(0.1)
LOPSIDED_PAIR = DAMPING.tensor(noise.pauli_error([("Y", 0.15), ("I", 0.85)]))
READOUT = [[0.97, 0.03], [0.12, 0.88]]


def aer(**errors):
    model = noise.NoiseModel()
    for name, error in errors.items():
        if name == "readout":
            model.add_all_qubit_readout_error(error)
        else:
            model.add_all_qubit_quantum_error(error, name)
    return AerSimulator(noise_model=model)


def ghz(num_qubits):
    circuit = QuantumCircuit(num_qubits)
    circuit.h(0)
    for qubit in range(num_qubits - 1):
        circuit.cx(qubit, qubit + 1)
    return circuit


def lopsided():
    """An entangled, complex state that no exchange of its three qubits leaves as it is."""
    circuit = QuantumCircuit(3)
    circuit.ry(0.7, 0)
    circuit.rx(2.1, 1)
    circuit.cx(0, 2)
    circuit.s(2)
    circuit.cry(1.3, 2, 1)
    circuit.ry(0.9, 0)
    return circuit


def bases(*words):
    """Pauli settings from words such as "XYZ", qubit 0 first."""
    return Settings.from_bases([["XYZ".index(letter) for letter in word] for word in words])


def spins(record):
    """The mean of each qubit's +-1 outcome, in each setting."""
    return 1 - 2 * record.bits.mean(axis=1)


def histograms(record):
    outcomes = np.split(record.words[:, 0].astype(int), record.offsets[1:-1])
    return np.array([np.bincount(part, minlength=2**record.num_qubits) for part in outcomes])


def born_p_value(record, state):
    """Chi-square test of a record against P(s) = <s| U rho U^dagger |s>."""
    rho = DensityMatrix(state).data
    rotations = [reduce(np.kron, unitaries[::-1]) for unitaries in record.unitaries]
    chances = np.array([(u @ rho @ u.conj().T).diagonal().real for u in rotations])
    counts, expected = histograms(record), chances * record.shots[:, None]
    if counts[chances < 1e-9].any():
        return 0.0
    large = expected > 3
    statistic = ((counts - expected)[large] ** 2 / expected[large]).sum()
    return stats.chi2.sf(statistic, large.sum() - len(record))


def same_distribution_p_value(a, b):
    """Two-sample chi-square test of records with equal settings and shots."""
    first, second = histograms(a), histograms(b)
    seen = first + second > 0
    statistic = ((first - second)[seen] ** 2 / (first + second)[seen]).sum()
    return stats.chi2.sf(statistic, seen.sum() - len(a))
