"""Targets of records that hold a choice of their circuit's qubits."""

import numpy as np
import pytest
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector

import qmlcp
from qmlcp.hardware import prepared_state
from qmlcp.states.targets import as_target, target_for
from tests.states.twins import as_matrix

CIRCUIT = random_circuit(4, 4, max_operands=2, seed=3)


def measured(qubits):
    return qmlcp.measure(CIRCUIT, qubits=qubits, num_settings=200, num_shots=50, seed=1)


@pytest.mark.parametrize("qubits", [[3, 0, 1, 2], [2, 3, 0], [1]])
def test_the_circuit_is_reduced_to_the_columns(qubits, tmp_path):
    measured(qubits).save(tmp_path / "run.npz")
    record, state = qmlcp.load(tmp_path / "run.npz"), prepared_state(CIRCUIT, qubits=qubits)
    reduced = target_for(CIRCUIT, record).reduced(range(len(qubits)))
    assert as_matrix(reduced) == pytest.approx(as_matrix(state.data), abs=1e-6)
    by_circuit, by_state = (qmlcp.certify(record, target=t) for t in (CIRCUIT, state))
    assert by_circuit.fidelity.value == pytest.approx(by_state.fidelity.value, abs=1e-5)
    first, second = (
        [row["purity_target"] for row in each.document["subsystems"]]
        for each in (by_circuit, by_state)
    )
    assert first == pytest.approx(second, abs=1e-5)
    assert abs(by_circuit.fidelity.value - 1) < 4 * by_circuit.fidelity.stderr
    assert not by_circuit.warnings
    for once in as_target(CIRCUIT), target_for(CIRCUIT, record):
        assert qmlcp.fidelity(record, once).value == qmlcp.fidelity(record, CIRCUIT).value


def test_a_state_is_reduced_if_wider_and_otherwise_its_order_is_pointed_out():
    record = measured([3, 0])
    assert qmlcp.fidelity(record, Statevector(CIRCUIT)).value == pytest.approx(
        qmlcp.fidelity(record, CIRCUIT).value
    )
    with pytest.raises(qmlcp.InputError, match="has 5 qubits"):
        qmlcp.fidelity(record, np.eye(32)[0])
    (warning,) = qmlcp.certify(measured([3, 0, 1, 2]), target=Statevector(CIRCUIT)).warnings
    assert "[3, 0, 1, 2]" in warning
