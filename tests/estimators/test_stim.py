"""Stim as an independent oracle: it samples the shots, and gives the exact values."""

import numpy as np
import pytest
import stim
from qiskit.quantum_info import SparsePauliOp

import qmlcp
from qmlcp import Record
from tests.estimators.twins import assert_covers
from tests.streams import fixed


def random_stabilizer_state(num_qubits, rng):
    """Two layers of random gates, shallow enough for small subsystems to differ."""
    circuit = stim.Circuit()
    for layer in range(2):
        for q in range(num_qubits):
            for gate in rng.choice(["H", "S", "X", "SQRT_X", "C_XYZ"], 3):
                circuit.append(gate, [q])
        for q in range(layer, num_qubits - 1, 2):
            circuit.append(rng.choice(["CX", "CZ", "ISWAP"]), [q, q + 1])
    return circuit


def sampled_by_stim(circuit, num_settings, num_shots, rng):
    bases = rng.integers(3, size=(num_settings, circuit.num_qubits))
    bits = []
    for row in bases:
        measure = stim.Circuit("\n".join(f"M{'XYZ'[basis]} {q}" for q, basis in enumerate(row)))
        bits.append((circuit + measure).compile_sampler(seed=rng.integers(2**62)).sample(num_shots))
    return Record.from_paulis(np.array(bits), bases)


def exact_values(simulator, qubits):
    """Every Pauli string on ``qubits``, with its expectation value."""
    for letters in np.ndindex((4,) * len(qubits)):
        string = stim.PauliString(simulator.num_qubits)
        for q, letter in zip(qubits, letters, strict=True):
            string[q] = letter
        label = str(string)[:0:-1].replace("_", "I")
        yield SparsePauliOp(label), simulator.peek_observable_expectation(string)


@pytest.mark.parametrize(
    ("num_qubits", "num_settings", "num_shots"), [(6, 1500, 20), (23, 6000, 1), (50, 1500, 20)]
)
def test_entropies_and_pauli_values_match_stim(num_qubits, num_settings, num_shots):
    rng = np.random.default_rng(num_qubits)
    circuit = random_stabilizer_state(num_qubits, fixed(num_qubits))
    record = sampled_by_stim(circuit, num_settings, num_shots, rng)
    simulator = stim.TableauSimulator()
    simulator.do(circuit)
    windows = [range(q, q + size) for size in (1, 2, 3) for q in range(num_qubits - size + 1)]
    tables = [list(exact_values(simulator, window)) for window in windows]
    purities = [sum(value**2 for _, value in table) / len(table) ** 0.5 for table in tables]
    entropies = -np.log2(purities)
    assert len(set(entropies)) >= 2
    assert_covers(qmlcp.renyi_entropies(record, windows), entropies, error_below=0.25)
    operators, values = zip(
        *(entry for table in tables[2 - num_qubits :] for entry in table), strict=True
    )
    assert {-1, 0, 1} <= set(values)
    assert_covers(qmlcp.expectation(record, operators), values, error_below=0.16)
