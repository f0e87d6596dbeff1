"""Aer's private noise tables, against its public ways of filling them."""

from qiskit import QuantumCircuit
from qiskit_aer import noise

from qmlcp.hardware import aer_tables
from qmlcp.hardware.aer_tables import EVERYWHERE
from tests.hardware.support import DAMPING, LOPSIDED_PAIR, READOUT


def test_the_tables_hold_what_was_added():
    model, flip = noise.NoiseModel(), noise.pauli_error([("X", 0.1), ("I", 0.9)])
    model.add_all_qubit_quantum_error(DAMPING, "sx")
    model.add_quantum_error(flip, "sx", [3], warnings=False)
    model.add_quantum_error(LOPSIDED_PAIR, "cz", [2, 1])
    model.add_readout_error(READOUT, [4])
    assert aer_tables.gate_errors(model) == {
        "sx": {EVERYWHERE: DAMPING, (3,): flip},
        "cz": {(2, 1): LOPSIDED_PAIR},
    }
    assert aer_tables.readout_errors(model) == {(4,): noise.ReadoutError(READOUT)}
    model.add_all_qubit_readout_error(READOUT, warnings=False)
    assert set(aer_tables.readout_errors(model)) == {EVERYWHERE, (4,)}


def test_a_noise_pass_inserts_its_channels():
    model, circuit = noise.NoiseModel(), QuantumCircuit(1)
    circuit.delay(1e-6, 0, "s")
    assert aer_tables.after_noise_passes(model, circuit) is circuit
    aer_tables.add_noise_pass(model, noise.RelaxationNoisePass([1e-5], [1e-5]))
    assert len(aer_tables.after_noise_passes(model, circuit).data) == 2
